"""The sampler on arrays: columns, evidence, moves and Gibbs draws."""
