of_parts: found
