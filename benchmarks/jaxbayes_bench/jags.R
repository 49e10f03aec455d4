# One chain of a JAGS model. It prints the seconds of compiling, then of warm-up and sampling.
suppressMessages(library(rjags))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
numbers <- as.integer(arguments[3:6])

# Each file holds an array's number of axes, its shape and its values.
read_arrays <- function(kind) {
  sapply(list.files(file.path(folder, kind)), simplify = FALSE, function(name) {
    path <- file.path(folder, kind, name)
    values <- readBin(path, "double", file.size(path) / 8)
    header <- seq_len(1 + values[1])
    if (values[1] > 1) array(values[-header], values[header[-1]]) else values[-header]
  })
}

start <- c(read_arrays("start"), .RNG.name = "base::Mersenne-Twister", .RNG.seed = sum(numbers[1:2]))
data <- read_arrays("data")
compiling <- system.time(model <- jags.model(arguments[2], data, start, n.adapt = 0, quiet = TRUE))
running <- system.time({
  adapt(model, numbers[3], end.adaptation = TRUE, progress.bar = "none")
  draws <- jags.samples(model, arguments[-(1:6)], numbers[4], progress.bar = "none")
})
for (name in names(draws)) {
  writeBin(as.vector(draws[[name]], "double"), file.path(folder, paste0(name, numbers[1])))
}
cat(compiling[["elapsed"]], running[["elapsed"]], "\n")
