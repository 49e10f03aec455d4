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
invisible(seconds(1))
short <- seconds(2)
more <- 8
repeat {
  long <- seconds(2 + more)
  if (long - short > 2) break
  more <- 2 * more
}
cat("\n", (long - short) / more, "\n")
