//! Keeps any bytes in text, so that output which is not UTF-8 loses nothing.

/// A byte that is not UTF-8 stands in text as this character plus its value. They are the last of Unicode's private
/// ones.
const ESCAPES: u32 = 0x10_ff00;

fn escaped_byte(character: char) -> Option<u8> {
    u32::from(character).checked_sub(ESCAPES)?.try_into().ok().filter(|byte: &u8| !byte.is_ascii())
}

/// Any bytes as text, from which [`to_bytes`] gets exactly them back.
pub fn from_bytes(bytes: &[u8]) -> String {
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let mut rest = chunk.valid();
        while let Some(at) = find_escape(rest) {
            let (before, lookalike) = (&rest[..at], &rest.as_bytes()[at..at + 4]);
            text.push_str(before);
            text.extend(lookalike.iter().filter_map(escape));
            rest = &rest[at + 4..];
        }
        text.push_str(rest);
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

pub fn to_bytes(text: String) -> Vec<u8> {
    if find_escape(&text).is_none() {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

/// JSON with Python's spelling for each byte that is not UTF-8, which is a lone surrogate such as `\udcff`.
pub fn to_json_escapes(json: String) -> String {
    if find_escape(&json).is_none() {
        return json;
    }
    let spell =
        |character| escaped_byte(character).map_or(character.to_string(), |byte| format!("\\udc{byte:02x}"));
    json.chars().map(spell).collect()
}

/// Undoes [`to_json_escapes`].
pub fn from_json_escapes(json: &str) -> String {
    let (mut read, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.find('\\') {
        let unit = rest
            .get(at + 1..at + 6)
            .and_then(|escape| u32::from_str_radix(escape.strip_prefix('u')?, 16).ok());
        let (kept, skipped) = match unit {
            Some(0xdc80..=0xdcff) => (at, at + 6),
            // The second half of a pair is no lone surrogate.
            Some(0xd800..=0xdbff) => (at + 8, at + 8),
            _ => (at + 2, at + 2),
        };
        let [kept, skipped] = [kept, skipped].map(|end| rest.ceil_char_boundary(end));
        read.push_str(&rest[..kept]);
        read.extend(unit.filter(|_| kept < skipped).and_then(|unit| char::from_u32(ESCAPES + unit % 256)));
        rest = &rest[skipped..];
    }
    read + rest
}

/// Text of [`from_bytes`] for people to read: with no NUL, and with U+FFFD for a byte that was not UTF-8.
pub fn legible(text: &str) -> String {
    let text = text.replace('\0', "");
    if find_escape(&text).is_none() { text } else { String::from_utf8_lossy(&to_bytes(text)).into_owned() }
}

fn find_escape(text: &str) -> Option<usize> {
    // Every escape begins with this byte, and looking for a byte is much faster than decoding.
    text.as_bytes().contains(&0xf4).then(|| text.find(|character| escaped_byte(character).is_some()))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_from_text() {
        for bytes in [&b"caf\xc3\xa9"[..], b"caf\xe9\0\xff\xf4", "a\u{10ffe9}b\u{10ff41}".as_bytes(), b""] {
            assert_eq!(to_bytes(from_bytes(bytes)), bytes);
        }
        assert_eq!(from_bytes("café".as_bytes()), "café");
        assert_eq!(legible(&from_bytes(b"caf\xe9\0!")), "caf\u{fffd}!");
    }
}
