"""The scoreboard: a fixed set of measurements, and the page that shows them."""
