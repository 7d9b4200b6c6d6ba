// Losses and their gradients. A backward formula gives the gradient of the first argument.
#pragma once

#include "reference/formula.h"
#include "reference/loss_reduction.h"

namespace crossref::reference {

/// The negative log likelihood, and the total weight of the targets that are not ignored.
Outputs nll_loss_forward(const Args& args);
Outputs nll_loss_backward(const Args& args);
/// The negative log likelihood for each pixel of a batch of images, whose channels are the classes.
Outputs nll_loss2d_forward(const Args& args);
Outputs nll_loss2d_backward(const Args& args);

Outputs mse_loss(const Args& args);
Outputs mse_loss_backward(const Args& args);
Outputs smooth_l1_loss(const Args& args);
Outputs smooth_l1_loss_backward(const Args& args);
Outputs huber_loss(const Args& args);
Outputs huber_loss_backward(const Args& args);
Outputs soft_margin_loss(const Args& args);
Outputs soft_margin_loss_backward(const Args& args);

/// As in PyTorch, logarithms are clamped to at least -100.
Outputs binary_cross_entropy(const Args& args);
/// As in PyTorch, the denominator is clamped to at least 1e-12.
Outputs binary_cross_entropy_backward(const Args& args);
Outputs binary_cross_entropy_with_logits(const Args& args);

Outputs multi_margin_loss(const Args& args);
Outputs multi_margin_loss_backward(const Args& args);

/// The loss, and which classes are targets. A row's targets end at its first -1.
Outputs multilabel_margin_loss_forward(const Args& args);
Outputs multilabel_margin_loss_backward(const Args& args);

/// Connectionist temporal classification: each sequence's loss, and the log probability of being in each
/// state at each time.
Outputs ctc_loss(const Args& args);
/// As in PyTorch, the gradient of the logits whose log_softmax is `log_probs`.
Outputs ctc_loss_backward(const Args& args);

}  // namespace crossref::reference
