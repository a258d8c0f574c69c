class Trainer:
    def train(self):
        return "trained"
