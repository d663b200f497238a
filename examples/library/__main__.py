from platform_team import training_setup

training_setup()
