# Sample a regression on a whitened design, and print the seconds taken. data.txt counts people with
# and without the event, and then holds the design; prior.txt has each coefficient's mean and sd.
# Arguments: the folder, the link, chains, draws, cores, the seed.
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- as.integer(arguments[3:6])
table <- read.table(file.path(arguments[1], "data.txt"))
prior <- read.table(file.path(arguments[1], "prior.txt"))
outcome <- if (all(table$V1 + table$V2 == 1)) V1 ~ 0 + . - V2 else cbind(V1, V2) ~ 0 + .

fit <- rstanarm::stan_glm(
  outcome, data = table, family = binomial(arguments[2]),
  prior = rstanarm::normal(prior$V1, prior$V2),
  chains = numbers[1], warmup = 300, iter = 300 + numbers[2], cores = numbers[3],
  seed = numbers[4], refresh = 0, init_r = 0.1, adapt_delta = 0.8, mean_PPD = FALSE
)

write.table(as.matrix(fit), file.path(arguments[1], "draws.txt"), row.names = FALSE, col.names = FALSE)
cat("\n", sum(rstan::get_elapsed_time(fit$stanfit)) / min(numbers[c(1, 3)]), "\n")
