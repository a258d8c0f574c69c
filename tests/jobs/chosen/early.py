def helper(x):
    return x + 1


helper(0)  # while the module still loads
