# Prints what pROC, survival and R itself make of a table, a line for each result.
suppressMessages({library(pROC); library(survival)})
d <- read.csv(commandArgs(TRUE)[1])
say <- function(name, ...) cat(name, sprintf("%.15g", unlist(c(...))), "\n")
curve <- function(score, rows = TRUE) {
  roc(d$label[rows], score[rows], levels = c(0, 1), direction = "<")
}

first <- curve(d$first)
say("auc", ci.auc(first, method = "delong")[c(2, 1, 3)])
say("curve", first$sensitivities, first$specificities)
paired <- roc.test(first, curve(d$second), method = "delong", paired = TRUE)
say("paired", paired$statistic, paired$p.value)
apart <- roc.test(curve(d$first, d$site == 1), curve(d$first, d$site == 0), paired = FALSE)
say("independent", apart$statistic, apart$p.value)
rates <- c("threshold", "accuracy", "sensitivity", "specificity", "ppv", "npv")
best <- coords(first, "best", best.method = "youden", ret = rates)[1, ]
say("youden", best)
called <- d$first[d$label == 1] >= best$threshold
say("sensitivity_interval", binom.test(sum(called), length(called))$conf.int)

km <- survfit(Surv(months, event) ~ 1, d)
say("kaplan_meier", km$time, km$n.risk, km$surv, km$lower, km$upper)
at <- summary(km, times = 12.5)
say("at_a_time", at$surv, at$lower, at$upper, at$n.risk)
test <- survdiff(Surv(months, event) ~ site, d)
say("log_rank", test$chisq, pchisq(test$chisq, 1, lower.tail = FALSE))

exact <- glm.control(epsilon = 1e-14)
slope <- glm(label ~ qlogis(first), binomial, d, control = exact)
say("slope", coef(slope)[2], confint.default(slope)[2, ])
level <- glm(label ~ offset(qlogis(first)), binomial, d, control = exact)
say("intercept", coef(level), confint.default(level))
