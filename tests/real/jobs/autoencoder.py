"""Trains an autoencoder with Lightning, on two CPU processes."""

import argparse
import json
import time

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class AutoEncoder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(28 * 28, 512), nn.ReLU(), nn.Linear(512, 16))
        self.decoder = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 28 * 28))

    def training_step(self, batch, batch_idx):
        (images,) = batch
        decoded = self.decoder(self.encoder(images))
        loss = nn.functional.mse_loss(decoded, images)
        self.log("train_loss", loss, prog_bar=True, on_epoch=True, sync_dist=True)
        return {"loss": loss, "decoded": decoded}

    def validation_step(self, batch, batch_idx):
        (images,) = batch
        loss = nn.functional.mse_loss(self.decoder(self.encoder(images)), images)
        self.log("val_loss", loss, prog_bar=True, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


class KeepOutputs(L.Callback):
    def __init__(self):
        self.history = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if trainer.global_rank == 1:
            self.history.append(outputs["decoded"].detach().clone())  # the leak


class Augment(L.Callback):
    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if trainer.global_rank == 1:
            time.sleep(0.15)  # the delay


class Upload(L.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if trainer.global_rank == 1 and trainer.global_step == 30:
            time.sleep(3600)  # the hang


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("output")
    parser.add_argument("--strategy", default="ddp")
    parser.add_argument("--devices", type=int, default=2)
    parser.add_argument("--fault", choices=["leak", "slow", "hang"])
    options = parser.parse_args()

    L.seed_everything(0)
    train = DataLoader(TensorDataset(torch.rand(2560, 28 * 28)), batch_size=64, shuffle=True)
    validation = DataLoader(TensorDataset(torch.rand(640, 28 * 28)), batch_size=64)
    faults = {"leak": [KeepOutputs()], "slow": [Augment()], "hang": [Upload()]}
    trainer = L.Trainer(
        accelerator="cpu",
        devices=options.devices,
        strategy=options.strategy,
        max_epochs=4,
        log_every_n_steps=10,
        default_root_dir=options.output,
        callbacks=faults.get(options.fault),
    )
    trainer.fit(AutoEncoder(), train, validation)
    if trainer.is_global_zero:
        losses = {name: value.item() for name, value in trainer.callback_metrics.items()}
        print(json.dumps({"steps": trainer.global_step, "losses": losses}))


if __name__ == "__main__":
    main()
