import os

# Set before anything imports wandb, and inherited by subprocesses: tests never reach the network.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
