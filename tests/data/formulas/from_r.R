# Writes from_r.csv: `Rscript from_r.R` in this folder. The tests read that file, and need no R.
# A column of a design is summed with the weights sqrt(1), sqrt(2), ...: over the first 40 patients,
# to whom it is fitted, and over the others, for whom it is predicted.
library(splines)

formulas <- strsplit(r"---(age + bmi
0 + age
age - 1
-1 + site
age + 0 + sex + site
age * bmi
age:bmi + z
site * sex
age * site
age:site
age + age:site
site:age + sex
site/age
site/sex
(age + bmi)/z
age + sex %in% site + site
(age + bmi + sex)^2
(age + bmi + sex)**3
(age + bmi + z)^2 - age:z
age * (sex + site)
(age + bmi):(sex + z)
age * bmi * sex - age:bmi:sex
0 + site:sex
`age` + log(`bmi`)
I(age^2)
I(age**2)
I(-z^2)
I(2^-z)
I(2^z^2)
I(age - bmi - z)
I(age - (bmi - z))
I(age / bmi * z)
I(age / (bmi * z))
I(1 / age + 1e-2 * .5 * 3L)
I(age %% 10) + I(-age %% 7)
I(age %/% 10) + I(2 * age %/% 7)
I((age > 65) + (bmi > 30))
I((age > 65) - (bmi > 30))
I((age > 65) * (bmi > 30))
I((age > 65) + (bmi > 30) + (sex == "m") >= 2)
I(-(age > 65))
I((age > 65) * (age - 65))
I(age > 65)
(age > 65) * sex
0 + I(age > 65)
bmi:I(age > 65)
I(age >= 60) + I(bmi < 25) + I(dose <= 10) + I(dose == 20) + I(dose != 40)
I(age > 40 & bmi < 30 | z > 1)
I(!age > 65) + I(!smokes)
I(site == "west") + I(site != 'east')
I(site %in% c("east", "west"))
I(dose %in% c(5, 40, 99)) + I(age %in% 40:60)
I(smokes == TRUE) + I(z + TRUE)
log(age) + log2(age) + log10(age) + log1p(age) + log(bmi, 3) + log(dose, base = 5)
exp(z) + expm1(z) + sqrt(age) + abs(z) + sign(z)
floor(z) + ceiling(z) + trunc(z) + round(bmi) + round(z, 1) + round(age, -1)
sin(2 * pi * age / 12) + cos(2 * pi * age / 12) + tan(z) + tanh(z)
pmax(age, bmi, 2 * dose) + pmin(age, 50, bmi)
pmax(age > 65, bmi > 30)
ifelse(age > 65, age - 65, 0)
ifelse(age > 65, "old", ifelse(age > 45, "middle", "young"))
ifelse(sex == "m", bmi > 30, bmi > 25)
ifelse(age > 65, "old", site)
factor(dose)
as.factor(dose) * z
C(factor(dose), contr.sum)
C(factor(site), contr.treatment)
factor(site, levels = c("west", "east", "north"))
factor(dose, c(40, 20, 10, 5), c("d", "c", "b", "a"))
factor(site, labels = c("a", "b", "a"))
factor(age > 65)
factor(age %/% 30)
relevel(factor(site), "north")
relevel(factor(site), ref = 3)
relevel(factor(dose), ref = "20")
I(ordered(site, c("west", "east", "north")) > "west")
I(as.ordered(dose) >= "20")
I(factor(dose, ordered = TRUE) < 20)
as.numeric(factor(dose))
as.numeric(as.character(factor(dose)))
as.numeric(age > 65) + as.integer(bmi) + as.logical(smokes)
as.character(dose)
cut(age, c(0, 45, 65, Inf))
cut(age, breaks = c(-Inf, 50, 70, Inf), right = FALSE)
cut(age, c(0, 50, 100), labels = c("young", "old"))
cut(age, c(0, 40, 60, 100), labels = FALSE)
cut(dose, c(5, 10, 40), include.lowest = TRUE)
cut(age, seq(20, 100, by = 40)) + cut(bmi, seq(0, 54, length.out = 3))
cut(z, 3)
cut(bmi, quantile(bmi, c(0, 0.5, 1)), include.lowest = TRUE, labels = FALSE)
scale(age)
scale(age, scale = FALSE)
scale(age, center = FALSE)
scale(age, center = 50, scale = 10)
scale(log(age)):sex
poly(age, 3)
poly(age, degree = 2, raw = TRUE)
poly(age, 2) * sex
poly(age, 2):poly(bmi, 2)
ns(age)
ns(age, 4)
splines::ns(bmi, df = 3) * sex
ns(age, knots = c(45, 60))
ns(age, knots = 50, Boundary.knots = c(40, 70))
ns(age, df = 3, Boundary.knots = c(35, 80))
0 + ns(age, 4, intercept = TRUE)
ns(log(bmi), 2)
bs(age)
bs(age, 5)
bs(age, df = 4, degree = 2)
bs(age, knots = c(45, 60), degree = 1)
bs(age, knots = 50, Boundary.knots = c(0, 100))
0 + bs(age, 5, intercept = TRUE)
I(age - mean(age)) + I(age / sd(age)) + I(age > median(age))
I((age - min(age)) / (max(age, na.rm = TRUE) - min(age)))
I(bmi > quantile(bmi, 0.75)))---", "\n")[[1]]

patients <- read.csv("patients.csv")
summed <- function(design) signif(colSums(design * sqrt(seq_len(nrow(design)))), 12)
rows <- lapply(formulas, function(formula) {
  fit <- lm(paste("y ~", formula), patients[1:40, ])
  fitted <- summed(model.matrix(fit))
  new <- NA
  # R learns these again from each new table, where jaxbayes keeps what it fitted.
  if (!grepl("mean|na.rm|quantile|cut\\(z|^as.numeric\\(factor", formula)) {
    frame <- suppressWarnings(model.frame(terms(fit), patients[-(1:40), ], xlev = fit$xlevels))
    new <- summed(model.matrix(terms(fit), frame, contrasts.arg = fit$contrasts))
  }
  data.frame(formula, column = names(fitted), fitted, new)
})
write.csv(do.call(rbind, rows), "from_r.csv", row.names = FALSE)
