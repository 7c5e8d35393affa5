"""The paper's baselines (sections 5.2 and 6.4). Each starts from the pretrained backbone."""
