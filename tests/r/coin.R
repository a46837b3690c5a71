# Writes coin.json: the quadratic statistic for each kind of variable and response. Run it in this folder.
library(coin)
set.seed(1)
n <- 60
x <- list(
  ordered = sample(200, n, TRUE), binary = sample(2, n, TRUE), high = 249 + sample(4, n, TRUE),
  incomplete = sample(200, n, TRUE) * (runif(n) > 0.4), nominal = sample(0:7, n, TRUE)
)
y <- list(number = round(rexp(n) + x$ordered / 200, 3), two = rbinom(n, 1, 0.3), many = sort(sample(0:3, n, TRUE)))
weights <- round(runif(n, 0.5, 3), 2)
y$survival <- sample(25, n, TRUE)  # with ties
events <- rbinom(n, 1, 0.7)

cases <- list()
for (variable in names(x)) for (response in names(y)) for (weighted in c(FALSE, TRUE)) {
  if (response == "survival" && weighted) next  # coin takes only whole case weights there
  code <- x[[variable]]
  centred <- (code - mean(code[code > 0])) / sd(code[code > 0]) * (code > 0)
  g <- if (variable == "nominal") model.matrix(~ factor(code) - 1) else cbind(centred, centred^2, if (any(code == 0)) code == 0)
  h <- if (response == "many") model.matrix(~ factor(y$many) - 1) else cbind(y[[response]])
  if (response == "survival") h <- cbind(logrank_trafo(Surv(y$survival, events)))
  w <- if (weighted) weights else rep(1, n)
  h <- w * sweep(h, 2, colSums(w * h) / sum(w))
  test <- independence_test(a ~ b, data.frame(a = 1:n + 0, b = 1:n + 0), teststat = "quadratic",
                            xtrafo = function(data) g, ytrafo = function(data) h)
  cases[[length(cases) + 1]] <- list(variable = variable, response = response, weighted = weighted,
                                     statistic = statistic(test), df = test@statistic@df)
}
jsonlite::write_json(list(x = x, y = y, weights = weights, events = events, cases = cases), "coin.json", auto_unbox = TRUE, digits = 12)
