# A posterior over whole curves. It trains on its own bound, and ignores `loss`.
_target_: hpfilter_train.models.VariationalHead
latents: null  # by default one for each channel
decoder_width: 32
noise: laplace  # or gaussian
particles: 1
renyi: 1.0  # 1 is the ELBO; 0 is the importance-weighted bound
