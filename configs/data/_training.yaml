normalize: standard  # or none
kind: null  # such as {wd: angle, rain: amount}; null guesses, and plain turns guessing off
bounds: null  # such as {rh: "0:100"}
blend_rounds: 0  # above 0, the network corrects the fill without training, and learns that on this many masks
window: 192  # steps in a training sample
batch_size: 32  # null takes fewer windows the more channels there are
steps_per_epoch: 100
validation_cells: 250000  # scored after each epoch; the final figures use all
