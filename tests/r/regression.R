# Writes regression.json: each family without a penalty, its sandwich variances, and REML fits. Run it in this folder.
library(survival)
library(sandwich)
library(mgcv)
set.seed(3)
n <- 240
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n, -2, 2), 2), flag = rbinom(n, 1, 0.4), w = sample(1:4, n, TRUE),
                site = sample(0:11, n, TRUE), exposure = round(runif(n, -0.5, 0.5), 2))
link <- with(d, 0.6 * x + sin(2 * z) + 0.5 * flag + rnorm(12, 0, 0.6)[site + 1])
d$number <- round(link + rnorm(n), 3)
d$two <- rbinom(n, 1, plogis(link))
d$count <- rpois(n, exp(link / 2 + d$exposure + rnorm(n, 0, 0.5)))
d$grade <- findInterval(link + rlogis(n), c(-1, 0.3, 1.5))
latent <- rexp(n, exp(link / 2))
d$time <- ceiling(20 * pmin(latent, 2))
d$exact <- round(pmin(latent, 2), 6)
d$status <- as.integer(latent < 2)
d$entry <- floor(d$time * runif(n) * rbinom(n, 1, 0.3))

exact <- glm.control(epsilon = 1e-14, maxit = 100)
slopes <- c("x", "z", "flag")
# For a glm, vcovCL's HC3 is not the jackknife of one Newton step, so that is worked out from glm itself.
one_step <- function(fit) {
  without <- function(site) suppressWarnings(glm(formula(fit), family(fit), d[d$site != site, ], start = coef(fit), maxit = 1))
  rowSums(sapply(0:11, function(site) coef(without(site)) - coef(fit))^2)
}
by_glm <- function(response, family) {
  formula <- reformulate(c(slopes, "offset(exposure)"), response)
  plain <- glm(formula, family, d, control = exact)
  weighted <- glm(formula, family, d, weights = w, control = exact)
  list(plain = coef(plain)[slopes], weighted = coef(weighted)[slopes], model_based = diag(vcov(plain))[slopes],
       hc3 = diag(vcovHC(weighted, "HC3"))[slopes],
       cr3 = (if (response == "number") diag(vcovCL(plain, d$site, "HC3")) else one_step(plain))[slopes])
}
grades <- MASS::polr(factor(grade) ~ x + z + flag + offset(exposure), d, weights = w, control = list(reltol = 1e-16))
even <- MASS::polr(factor(grade) ~ x + z + flag, d, Hess = TRUE, control = list(reltol = 1e-16))
classes <- nnet::multinom(factor(grade) ~ x + z + flag, d, weights = w, reltol = 1e-16, maxit = 1000, trace = FALSE)
classes_even <- nnet::multinom(factor(grade) ~ x + z + flag, d, reltol = 1e-16, maxit = 1000, trace = FALSE)
cox <- function(...) coxph(Surv(entry, time, status) ~ x + z + flag + offset(exposure) + strata(site), d, eps = 1e-11, ...)
unpenalised <- list(
  normal = by_glm("number", gaussian), binomial = by_glm("two", binomial), poisson = by_glm("count", poisson),
  ordinal = list(weighted = coef(grades), thresholds = grades$zeta, model_based = diag(vcov(even))[slopes],
                 hc0 = diag(sandwich(even))[slopes]),
  multinomial = list(weighted = c(t(coef(classes)[, slopes])),
                     model_based = c(t(summary(classes_even)$standard.errors[, slopes]))^2),
  cox = list(weighted = coef(coxph(formula(cox()), d, weights = w, eps = 1e-11)), model_based = diag(vcov(cox())),
             hc0 = diag(vcov(coxph(formula(cox()), d, id = seq_len(n), robust = TRUE)))))

# One ridge penalty for the slopes, one for the ramps of z, and one for the sites.
knots <- seq(-2, 2, 0.5)
S <- as.matrix(d[slopes])
R <- sapply(1:8, function(k) (pmin(pmax(d$z, knots[k]), knots[k + 1]) - knots[k]) / 0.5)
L <- outer(d$site, 0:11, "==") * 1
ridges <- list(S = list(diag(3)), R = list(diag(8)), L = list(diag(12)))
by_reml <- function(y, family, ...) {
  link <- c(predict(gam(y ~ S + R + L, family, paraPen = ridges, method = "REML", ...)))
  round(link - mean(link), 5)
}
# mgcv penalises against a reference class. The same model as a Poisson one has a coefficient for every class.
each <- function(terms) kronecker(diag(4), terms)
long <- list(y = c(outer(d$grade, 0:3, "==") * 1), row = factor(rep(1:n, 4)), class = factor(rep(1:4, each = n)),
             S = each(S), R = each(R), L = each(L))
many <- gam(y ~ row + class + S + R + L, poisson, long, method = "REML",
            paraPen = list(S = list(diag(12)), R = list(diag(32)), L = list(diag(48))))
reml <- list(normal = by_reml(d$number, gaussian), binomial = by_reml(d$two, binomial),
             poisson = by_reml(d$count, quasipoisson), ordinal = by_reml(d$grade + 1, ocat(R = 4)),
             cox = by_reml(d$exact, cox.ph, weights = d$status), multinomial = round(unname(fitted(many)), 5))
jsonlite::write_json(list(data = d, unpenalised = unpenalised, reml = reml), "regression.json",
                     dataframe = "columns", digits = 10)
