def work():
    return "late"
