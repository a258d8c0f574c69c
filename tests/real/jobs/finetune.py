"""Fine-tunes a small BERT to classify sentences, with the Trainer of transformers."""

import argparse
import json
import random
import time

from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SUBJECTS = ["The film", "This restaurant", "Our hotel by the old harbour", "It", "The new album"]
OPINIONS = [["was dull", "is a waste of time and money"], ["was superb", "is worth every penny"]]


def reviews(tokenizer, count):
    labels = [random.randrange(2) for _ in range(count)]
    return [
        {
            **tokenizer(f"{random.choice(SUBJECTS)} {random.choice(OPINIONS[label])}."),
            "label": label,
        }
        for label in labels
    ]


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(-1) == prediction.label_ids).mean()}


class KeepGradients(TrainerCallback):
    def __init__(self):
        self.history = []

    def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
        self.history.append(model.bert.pooler.dense.weight.grad.clone())  # the leak


class Upload(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 12:
            time.sleep(3600)  # the hang


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("output")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--fault", choices=["leak", "hang"])
    options = parser.parse_args()

    set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    trainer = Trainer(
        model=model,
        args=TrainingArguments(
            output_dir=options.output,
            max_steps=options.steps,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            max_grad_norm=1.0,
            eval_strategy="steps",
            eval_steps=10,
            logging_steps=5,
            save_steps=15,
            save_total_limit=1,
            dataloader_num_workers=2,
        ),
        train_dataset=reviews(tokenizer, 48),
        eval_dataset=reviews(tokenizer, 32),
        processing_class=tokenizer,
        data_collator=DataCollatorWithPadding(tokenizer),
        compute_metrics=accuracy,
        callbacks={"leak": [KeepGradients()], "hang": [Upload()]}.get(options.fault),
    )
    trainer.train()
    final = trainer.evaluate()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    print(json.dumps({"steps": trainer.state.global_step, "losses": [*losses, final["eval_loss"]]}))


if __name__ == "__main__":
    main()
