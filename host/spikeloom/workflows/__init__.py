"""What users do with any task: train, resume, score, predict, export and report."""
