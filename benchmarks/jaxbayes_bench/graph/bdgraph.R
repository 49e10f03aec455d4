# Print BDgraph's seconds per sweep. Arguments: a CSV of items, the method, the number of cores.
arguments <- commandArgs(trailingOnly = TRUE)
items <- as.matrix(read.csv(arguments[1]))
# Declaring the continuous items spares BDgraph their latent values.
discrete <- as.integer(apply(items, 2, function(item) length(unique(item)) <= 20))

seconds <- function(sweeps) {
  set.seed(1)
  system.time(BDgraph::bdgraph(
    items, method = arguments[2], not.cont = discrete, iter = sweeps, burnin = 0,
    cores = as.integer(arguments[3]), verbose = FALSE
  ))[["elapsed"]]
}

# The difference between two lengths of run leaves out loading and setting up.
invisible(seconds(2))
sweeps <- 10
short <- seconds(sweeps)
repeat {
  sweeps <- 2 * sweeps
  long <- seconds(sweeps)
  if (long - short > 2) break
}
cat("\n", (long - short) / (sweeps - 10), "\n")
