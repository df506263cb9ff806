def steps(long value):
    cdef long count = 0
    while value != 1:
        value = value * 3 + 1 if value % 2 else value // 2
        count += 1
    return count
