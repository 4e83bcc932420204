normalize: standard  # or none
kind: null  # such as {wd: angle, rain: amount}; null guesses, and plain turns guessing off
bounds: null  # such as {rh: "0:100"}
reject: null  # such as [spikes, stuck]
margin: null  # steps on either side of each gap that count as missing
blend_rounds: 0  # the validation folds on which the network is stacked with the blend; 0 is the network alone
features: []  # what the network gets beyond its window: any of cycles, stations and position
window: 192  # steps in a training sample; null suits it to the gaps
batch_size: 32  # null takes fewer windows the more channels there are
steps_per_epoch: 100  # null takes fewer beyond 20 channels
num_workers: 0  # processes that draw and mask the batches
validation_cells: 250000  # scored after each epoch; the final figures use all
