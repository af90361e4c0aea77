"""Instance-level SVMs with latent labels in the positive bags."""
