"""Sends a run to wandb: online when credentials exist, otherwise offline. It never prompts."""

import netrc
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from lightning.pytorch.loggers import Logger, WandbLogger

from hpfilter_train.building import build
from hpfilter_train.training.records import RunRecord

_WANDB = "lightning.pytorch.loggers.WandbLogger"
TIMEOUT = 30


def has_credentials() -> bool:
    # Without wandb's own lookup, since the mode has to be settled before it is imported.
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    host = urlparse(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        return host in netrc.netrc(os.environ.get("NETRC")).hosts
    return False


class Tracker:
    """The run's logger, if it has one. Only wandb's gets the plots and the checkpoint."""

    def __init__(self, config: dict[str, Any], record: RunRecord, folder: Path) -> None:
        section, self.folder = config["logger"], folder
        self.run: Any = None
        self.logger: Logger | None = None
        if section and section.get("_target_") == _WANDB:
            self._start(config, record)
            self.logger = WandbLogger(experiment=self.run, save_dir=folder)
        elif section:
            self.logger = build("logger", section)

    def _start(self, config: dict[str, Any], record: RunRecord) -> None:
        options = {key: value for key, value in config["logger"].items() if key != "_target_" and value is not None}
        mode = os.environ.get("WANDB_MODE", "online")
        if mode != "disabled" and (options.get("offline") or not has_credentials()):
            mode = "offline"
        if mode != "online":
            os.environ.update(WANDB_MODE=mode, WANDB_ERROR_REPORTING="false")
        import wandb

        options.pop("offline", None)
        options = {"id": record.id, "name": record.name, "group": record.sweep, "dir": self.folder} | options
        options["config"] = config | {"commit": record.commit}
        settings = {"silent": True, "console": "off", "init_timeout": TIMEOUT, "login_timeout": 1}
        if mode == "online":
            try:
                self.run = wandb.init(**options, mode="online", resume="allow", settings=settings)
                print(f"wandb: {self.run.url}")
                return
            except wandb.Error as error:
                print(f"wandb cannot be reached ({error}).")
                mode = "offline"
        self.run = wandb.init(**options, mode=mode, settings=settings)  # type: ignore[arg-type]
        if self.run.offline:
            print(f"wandb is offline. To upload this run: wandb login && wandb sync {Path(self.run.dir).parent}")

    def report(self, metrics: dict[str, float], plots: list[Path], checkpoint: Path) -> None:
        if self.run is None:
            if self.logger is not None:
                self.logger.log_metrics(metrics)
            return
        import wandb

        self.run.log(metrics | {f"plots/{plot.stem}": wandb.Image(str(plot)) for plot in plots})
        if not self.run.offline:
            self.run.log_artifact(str(checkpoint), name=f"model-{self.run.id}", type="model", aliases=["best"])

    def finish(self, record: RunRecord) -> None:
        # Without this, the next job of a sweep would log into the same run.
        if self.run is not None:
            self.run.summary.update({"status": record.status, "reason": record.reason})
            self.run.finish(exit_code=int(record.status != "finished"))
        elif self.logger is not None:
            self.logger.finalize("success" if record.status == "finished" else "failed")
