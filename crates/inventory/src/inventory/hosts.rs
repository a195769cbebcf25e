//! A host as an inventory writes it: a name, perhaps with ranges and a port.

use std::net::Ipv6Addr;

pub(super) const MAX_HOSTS: usize = 250_000;

const MAX_NAME_BYTES: usize = 255;
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        Err(format!("a name is longer than {MAX_NAME_BYTES} bytes"))
    } else if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
        Err(format!("{name:?} is not a valid name: it is empty, or holds a space or a control character"))
    } else {
        Ok(())
    }
}

/// The names that `written` stands for, and their port.
pub(super) fn expand(written: &str) -> Result<(Vec<String>, Option<u16>), String> {
    check_name(written)?;
    let (pattern, port) = split_port(written)?;
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('[') {
        let (range, after) = after.split_once(']').ok_or(format!("{written:?} lacks a closing ]"))?;
        let steps =
            steps(range, MAX_HOSTS / names.len()).map_err(|problem| format!("[{range}]: {problem}"))?;
        let extend = |name| steps.iter().map(move |step| format!("{name}{before}{step}"));
        names = names.iter().flat_map(extend).collect();
        rest = after;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    names.iter().try_for_each(|name| check_name(name))?;
    Ok((names, port))
}

/// An IPv6 address has colons of its own, so it takes a port only in brackets: `[::1]:22`.
pub fn split_port(written: &str) -> Result<(&str, Option<u16>), String> {
    let mut in_brackets = false;
    let mut is_separator = |&(_, c): &(usize, char)| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        c == ':' && !in_brackets
    };
    let colons: Vec<_> = written.char_indices().filter(&mut is_separator).collect();
    let (host, port) = match colons[..] {
        [(colon, _)] => {
            let port = written[colon + 1..].parse().ok().filter(|&port| port > 0);
            (&written[..colon], Some(port.ok_or(format!("{written:?} has no valid port after its colon"))?))
        }
        _ => (written, None),
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_address =
        |inner: &&str| inner.parse::<Ipv6Addr>().is_ok() || (port.is_some() && !inner.contains(':'));
    Ok((bracketed.filter(is_address).unwrap_or(host), port))
}

/// The values of `first:last` or `first:last:stride`, which are numbers or letters.
fn steps(range: &str, at_most: usize) -> Result<Vec<String>, String> {
    let malformed = || "expected a range such as [1:9], [01:10:2] or [a:f]".to_owned();
    let (first, last, stride) = match range.split(':').collect::<Vec<_>>()[..] {
        [first, last] => (first, last, "1"),
        [first, last, stride] => (first, last, stride),
        _ => return Err(malformed()),
    };
    let first = if first.is_empty() { "0" } else { first };
    let stride = stride.parse().ok().filter(|&stride| stride > 0).ok_or_else(malformed)?;
    let letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
    let letters = letter(first).zip(letter(last));
    let (from, to) = letters.or_else(|| first.parse().ok().zip(last.parse().ok())).ok_or_else(malformed)?;
    let width = if first.starts_with('0') { first.len() } else { 1 };
    if width > 1 && last.len() != width {
        return Err("with leading zeros, both ends need the same number of digits".to_owned());
    }
    if to.checked_sub(from).ok_or("the range ends before it starts")? / stride >= at_most {
        return Err(format!("the range makes more than {MAX_HOSTS} hosts"));
    }
    let spell = |step: usize| match letters {
        Some(_) => LETTERS[step..=step].to_owned(),
        None => format!("{step:0width$}"),
    };
    Ok((from..=to).step_by(stride).map(spell).collect())
}
