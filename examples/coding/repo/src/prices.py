def discounted(price, percent):
    """Return the price after a discount."""
    return price * percent / 100
