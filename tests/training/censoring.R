# Prints what riskRegression, survival and sandwich make of censored cases at 24 months.
suppressMessages({library(riskRegression); library(survival); library(prodlim); library(sandwich)})
d <- read.csv(commandArgs(TRUE)[1])  # Sorted by time, as ipcw needs it
say <- function(name, ...) cat(name, sprintf("%.15g", unlist(c(...))), "\n")

score <- Score(list(first = d$first, second = d$second), Hist(months, event) ~ 1, d, times = 24,
               cens.model = "km", null.model = FALSE, conservative = TRUE)
say("auc", score$AUC$score$AUC)
say("brier", score$Brier$score$Brier[1])
say("rough_auc_se", score$AUC$score$se)
say("rough_paired_se", score$AUC$contrasts$se)
say("observed", 1 - summary(survfit(Surv(months, event) ~ 1, d), times = 24)$surv)

followed <- ipcw(Surv(months, event) ~ 1, d, "marginal", times = 24, subject.times = d$months,
                 keep = NULL)
d$label <- as.integer(d$event == 1 & d$months <= 24)
d$weight <- ifelse(d$months > 24, 1 / followed$IPCW.times, d$label / followed$IPCW.subject.times)
say("weights", d$weight)

exact <- glm.control(epsilon = 1e-14)
known <- d[d$weight > 0, ]
fit <- function(formula) glm(formula, quasibinomial, known, weight, control = exact)
last <- function(model) {
  tail(coef(model), 1) + c(0, -1, 1) * qnorm(0.975) * sqrt(tail(diag(sandwich(model)), 1))
}
say("slope", last(fit(label ~ qlogis(first))))
say("intercept", last(fit(label ~ offset(qlogis(first)))))
