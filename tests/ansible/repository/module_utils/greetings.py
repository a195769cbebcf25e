def greet(name):
    return "héllo " + name
