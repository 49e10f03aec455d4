# Sample a regression on a whitened design, and print the seconds taken. data.txt counts people with
# and without the event, and then holds the design; prior.txt has each coefficient's mean and sd.
# Arguments: the folder, the link, chains, draws, cores, the seed.
arguments <- commandArgs(trailingOnly = TRUE)
numbers <- as.integer(arguments[3:6])
table <- read.table(file.path(arguments[1], "data.txt"))
prior <- read.table(file.path(arguments[1], "prior.txt"))
outcome <- if (all(table$V1 + table$V2 == 1)) table$V1 else cbind(table$V1, table$V2)
design <- as.matrix(table[-(1:2)])
# rstanarm takes a constant column only as the intercept, which comes first and is all ones.
constant <- apply(design, 2, sd) < 1e-9 * abs(design[1, ])
colnames(design)[constant] <- "(Intercept)"
unit <- ifelse(constant, design[1, ], 1)
normal <- function(chosen) rstanarm::normal((unit * prior$V1)[chosen], abs(unit * prior$V2)[chosen])

fit <- rstanarm::stan_glm.fit(
  sweep(design, 2, unit, "/")[, order(!constant)], outcome, family = binomial(arguments[2]),
  prior = normal(!constant), prior_intercept = if (any(constant)) normal(constant),
  chains = numbers[1], warmup = 300, iter = 300 + numbers[2], cores = numbers[3],
  seed = numbers[4], refresh = 0, init_r = 0.1, adapt_delta = 0.8, mean_PPD = FALSE
)

write.table(sweep(as.matrix(fit)[, colnames(design)], 2, unit, "/"), file.path(arguments[1], "draws.txt"),
            row.names = FALSE, col.names = FALSE)
cat("\n", sum(rstan::get_elapsed_time(fit)) / min(numbers[c(1, 3)]), "\n")
