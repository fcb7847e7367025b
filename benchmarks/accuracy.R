# susieR on one locus, for accuracy.py.
# Arguments: a file of doubles (genotypes, then traits, by column), the numbers of individuals,
# SNPs and traits, TRUE or FALSE for refine, and the JSON-lines file to write.
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(arguments[2:4])
values <- matrix(readBin(arguments[1], "double", sizes[1] * (sizes[2] + sizes[3])), sizes[1])
genotypes <- values[, seq_len(sizes[2])]

as_json <- function(items) paste0("[", paste(items, collapse = ","), "]")
answers <- vapply(seq_len(sizes[3]), function(trait) {
  fit <- suppressWarnings(suppressMessages(susieR::susie(
    genotypes, values[, sizes[2] + trait],
    L = 10, refine = as.logical(arguments[5])
  )))
  sets <- vapply(fit$sets$cs, function(members) as_json(members - 1L), "")
  as_json(c(as_json(signif(fit$pip, 12)), as_json(sets)))
}, "")
writeLines(answers, arguments[6])
