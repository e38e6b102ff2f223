"""The kernels that apply a mask to logits. A case is one call."""
