# Usage: Rscript peers.R METHOD FOLDER N P TRAITS [ITERATIONS SEED]
# Reads x.bin and y.bin, and writes each trait's CPU seconds and its result per SNP to out.bin.
args <- commandArgs(trailingOnly = TRUE)
folder <- args[2]
sizes <- as.integer(args[-(1:2)])
read <- function(name, columns) {
  matrix(readBin(file.path(folder, name), "double", sizes[1] * columns), sizes[1])
}
x <- read("x.bin", sizes[2])
y <- read("y.bin", sizes[3])

susie <- function(y) susieR::susie(x, y, L = 10)$pip

susie_effects <- function(y) coef(susieR::susie(x, y, L = 10))[-1]

boom <- function(y) {
  # Rotating the intercept away and switching off the diagonal shrinkage leaves Zellner's prior.
  away <- qr(matrix(1, length(y)))
  x <- qr.qty(away, x)[-1, ]
  y <- qr.qty(away, y)[-1]
  prior <- BoomSpikeSlab::SpikeSlabPrior(
    x, y, expected.model.size = 3, prior.df = 1e-6, diagonal.shrinkage = 0,
    prior.information.weight = 5, optional.coefficient.estimate = rep(0, ncol(x))
  )
  fit <- BoomSpikeSlab::lm.spike(y ~ x - 1, niter = sizes[4], prior = prior, ping = 0, seed = sizes[5])
  colMeans(tail(fit$beta, sizes[4] - sizes[4] %/% 10) != 0)
}

method <- get(args[1])
invisible(loadNamespace(if (args[1] == "boom") "BoomSpikeSlab" else "susieR"))
if (args[1] == "susie") invisible(susieR::susie(x[, 1:20], y[, 1]))  # R compiles on first use
out <- sapply(seq_len(ncol(y)), function(t) {
  spent <- system.time(pip <- method(y[, t]))
  c(spent[["user.self"]] + spent[["sys.self"]], pip)
})
writeBin(as.vector(out), file.path(folder, "out.bin"))
