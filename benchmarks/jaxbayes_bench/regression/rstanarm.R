# Sample a regression of the first column of data.csv on the others, and print the seconds taken.
# Arguments: the folder, the link, chains, draws, cores, the seed.
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- as.integer(arguments[3:6])
table <- read.csv(file.path(arguments[1], "data.csv"))
sds <- vapply(table[-1], sd, 0)
standard <- data.frame(y = table[[1]], scale(table[-1]))

fit <- rstanarm::stan_glm(
  y ~ ., data = standard, family = binomial(arguments[2]),
  prior = rstanarm::normal(0, 2.5), prior_intercept = rstanarm::normal(0, 2.5),
  chains = numbers[1], warmup = 300, iter = 300 + numbers[2], cores = numbers[3],
  seed = numbers[4], refresh = 0, init_r = 0.1, adapt_delta = 0.8, mean_PPD = FALSE
)

draws <- as.matrix(fit)
slopes <- sweep(draws[, -1, drop = FALSE], 2, sds, "/")
write.csv(cbind(draws[, 1] - slopes %*% colMeans(table[-1]), slopes),
          file.path(arguments[1], "draws.csv"), row.names = FALSE)
cat("\n", sum(rstan::get_elapsed_time(fit$stanfit)) / min(numbers[c(1, 3)]), "\n")
