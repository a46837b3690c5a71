# Writes designs.json: a simulated study with matched sets, strata and exposures, and its fits. Run it in this folder.
suppressMessages(library(survival))
set.seed(1)
n <- 180
d <- data.frame(set = rep(1:45, each = 4), site = sample(6, n, TRUE), flag = rbinom(n, 1, 0.4))
d$x <- round(rnorm(n) + rnorm(45)[d$set] + d$site / 3, 2)
link <- 0.6 * d$x - 0.5 * d$flag
d$case <- as.integer(ave(link + rlogis(n), d$set, FUN = rank) > 3 - d$set %% 2)
d$time <- round(rexp(n, exp(link - d$site / 2))^(0.5 + d$site / 4), 1) + 0.1
d$status <- rbinom(n, 1, 0.75)
d$years <- round(rlnorm(n), 2) + 0.01
d$count <- rnbinom(n, size = d$years * exp(link), prob = 0.4)

fits <- list(
  "case ~ x + flag + strata(set)" = function(formula) clogit(formula, d),
  "Surv(time, status) ~ x + flag + strata(site)" = function(formula) coxph(formula, d),
  "count ~ x + flag + offset(log(years))" = function(formula) glm(formula, quasipoisson, d))
results <- Map(function(formula, fit) {
  model <- fit(as.formula(formula))
  list(coefficients = unname(coef(model)[c("x", "flag")]), std_errors = unname(sqrt(diag(vcov(model)))[c("x", "flag")]))
}, names(fits), fits)
jsonlite::write_json(list(data = d, fits = results), "designs.json", dataframe = "columns", digits = 8)
