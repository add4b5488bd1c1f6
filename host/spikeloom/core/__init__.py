"""What every other package stands on: errors, files, progress, settings and the checkpoint."""
