# Writes peers.json: importance from ranger and party, and lasso paths from glmnet. Run it in this folder.
suppressMessages({library(ranger); library(party); library(glmnet); library(survival)})
set.seed(1)
n <- 200
x <- data.frame(a = rnorm(n), b = rnorm(n), flag = rbinom(n, 1, 0.5), noise = rnorm(n))
x$proxy <- 0.9 * x$a + 0.44 * rnorm(n)
x <- round(x, 3)
signal <- x$a + 0.6 * x$b + x$flag
responses <- list(number = round(signal + rnorm(n), 3), class = as.integer(signal + rnorm(n) > 0.5),
                  many = findInterval(signal + rnorm(n), c(0, 1)), count = rpois(n, exp(signal / 2)),
                  time = ceiling(20 * rexp(n, exp(signal / 2))), status = rbinom(n, 1, 0.7))

# With min.bucket above 1, ranger departs from scikit-learn too, except in regression.
leaf <- function(y) if (is.factor(y) || is.Surv(y)) 1 else 5
grow <- function(y, importance, trees = 4000, ...) ranger(x = x, y = y, num.trees = trees, mtry = 2, min.bucket = leaf(y), min.node.size = 1, importance = importance, ...)
ranger_scores <- lapply(list(number = responses$number, class = factor(responses$class)), function(y) list(
  permutation = importance(grow(y, "permutation")), impurity = importance(grow(y, "impurity")),
  scaled = importance(grow(y, "permutation", scale.permutation.importance = TRUE)),
  by_row = rowMeans(grow(y, "permutation", local.importance = TRUE)$variable.importance.local),
  corrected_impurity = rowMeans(replicate(20, importance(grow(y, "impurity_corrected")))),
  holdout = rowMeans(replicate(20, holdoutRF(y ~ ., cbind(x, y = y), mtry = 2, min.bucket = leaf(y), min.node.size = 1)$variable.importance))))
survival <- grow(Surv(responses$time, responses$status), "permutation", trees = 30000)
ranger_scores$survival <- list(permutation = importance(survival), c_index = 1 - survival$prediction.error)

unbiased <- function(y) cforest(y ~ ., cbind(x, y = y), controls = cforest_unbiased(ntree = 1500, mtry = 2))
forest <- unbiased(responses$number)
party_scores <- list(routing = varimp(forest), permutation = varimp(forest, pre1.0_0 = TRUE),
                     conditional = varimp(forest, conditional = TRUE, threshold = 0.95))

lambda <- c(0.1, 0.03, 0.01)
path <- function(y, family) predict(glmnet(as.matrix(x), y, family, lambda = lambda, standardize = FALSE, thresh = 1e-14), as.matrix(x))
paths <- list(lambda = lambda, multinomial = aperm(path(factor(responses$many), "multinomial"), c(3, 2, 1)),
              cox = t(glmnet(as.matrix(x), Surv(responses$time, responses$status), "cox", cox.ties = "breslow", lambda = lambda, standardize = FALSE, thresh = 1e-14)$beta))
paths$cox <- as.matrix(paths$cox)
c_index <- concordance(Surv(responses$time, responses$status) ~ round(signal), reverse = TRUE)$concordance
jsonlite::write_json(list(data = c(x, responses), ranger = ranger_scores, party = party_scores, glmnet = paths,
                          c_index = c_index), "peers.json", auto_unbox = TRUE, digits = 6)
