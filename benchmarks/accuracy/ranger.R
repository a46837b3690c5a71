# ranger's squared error with its defaults, summed over classes, in five folds by row number: Rscript ranger.R FILE.csv
data <- read.csv(commandArgs(TRUE), stringsAsFactors = TRUE)
folds <- (seq_len(nrow(data)) - 1) %% 5
total <- 0
for (fold in 0:4) {
  forest <- ranger::ranger(
    y ~ ., data[folds != fold, ],
    probability = is.factor(data$y), respect.unordered.factors = if (anyNA(data)) "ignore" else "order",
    seed = 1, num.threads = 1
  )
  test <- data[folds == fold, ]
  predicted <- predict(forest, test, num.threads = 1)$predictions
  observed <- if (is.factor(data$y)) outer(test$y, colnames(predicted), "==") else test$y
  total <- total + sum((predicted - observed)^2)
}
cat(total / nrow(data))
