"""The few displays that pandas and seaborn cannot draw."""
