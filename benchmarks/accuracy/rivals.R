# Five folds by row number of the frame `d`, by the model that `rival` names. Prints the squared error, summed over
# classes, and the processor's seconds for a fit. For the regressions, a missing number becomes the median, and is marked.
y <- d$y
x <- d[names(d) != "y"]
for (name in names(x)) {
  missing <- is.na(x[[name]])
  if (is.factor(x[[name]])) x[[name]] <- droplevels(addNA(x[[name]]))
  else if (any(missing) && rival != "ranger") {
    x[[name]][missing] <- median(x[[name]], na.rm = TRUE)
    x[[paste0(name, "_missing")]] <- 1 * missing
  }
  if (is.factor(x[[name]])) levels(x[[name]]) <- seq_len(nlevels(x[[name]]))
}
family <- if (!is.factor(y)) "gaussian" else if (nlevels(y) == 2) "binomial" else "multinomial"
both <- function(p) if (family == "binomial") cbind(1 - p, p) else p

rivals <- list(
  ranger = function(train, test) {
    forest <- ranger::ranger(x = x[train, ], y = y[train], probability = is.factor(y), seed = 1, num.threads = 1,
                             respect.unordered.factors = if (anyNA(x)) "ignore" else "order")
    predict(forest, x[test, ], num.threads = 1)$predictions
  },
  glmnet = function(train, test) {
    columns <- model.matrix(~., x)[, -1]
    set.seed(1)
    lasso <- glmnet::cv.glmnet(columns[train, ], y[train], family = family)
    both(drop(predict(lasso, columns[test, ], s = "lambda.min", type = "response")))
  },
  mgcv = function(train, test) {
    curved <- vapply(x[train, ], function(column) is.numeric(column) && length(unique(column)) > 10, TRUE)
    others <- model.matrix(~., cbind(x[!curved], one = 1))
    others <- others[, apply(others[train, , drop = FALSE], 2, sd) > 0, drop = FALSE]
    colnames(others) <- sprintf("other%d", seq_len(ncol(others)))
    frame <- data.frame(x[curved], others, y = if (is.factor(y)) as.integer(y) - 1 else y)
    terms <- c(sprintf("s(%s, k = 5, bs = 'cr')", names(x)[curved]), colnames(others))
    formula <- reformulate(terms, "y")
    if (family != "multinomial") likelihood <- family else {
      formula <- c(formula, rep(list(reformulate(terms)), nlevels(y) - 2))
      likelihood <- mgcv::multinom(nlevels(y) - 1)
    }
    both(predict(mgcv::gam(formula, family = likelihood, data = frame[train, ], method = "REML"), frame[test, ], type = "response"))
  }
)

suppressMessages(library(rival, character.only = TRUE))
folds <- (seq_along(y) - 1) %% 5
observed <- if (is.factor(y)) outer(y, levels(y), "==") else cbind(y)
loss <- NA
seconds <- system.time(try(suppressWarnings(
  loss <- sum(sapply(0:4, function(fold) {
    sum((as.matrix(rivals[[rival]](folds != fold, folds == fold)) - observed[folds == fold, , drop = FALSE])^2)
  }))
), silent = TRUE))[["user.self"]]
cat("\n", loss / length(y), seconds / 5)
