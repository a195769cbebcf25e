//! Encrypts letters with their zone's key. Only the header is clear, so that a refusal can name its sender.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use bytes::Bytes;
use drover_model::text;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::post::Address;

/// An attempt's parameters mean something only to the release that wrote them, so no other is served.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const MAX_HEADER_BYTES: usize = 2048;
const MAX_NAME_CHARACTERS: usize = 128;

pub type ZoneKey = [u8; 32];

/// One life of an owner or a worker, in one zone.
#[derive(Clone, Debug)]
pub struct Identity {
    pub zone: Arc<str>,
    /// No other life may have had the same, since the keys of its letters derive from it.
    pub id: Uuid,
    pub name: String,
    pub simulates: bool,
    /// It seals with the first, and opens with any. So a key is replaced by adding one everywhere, and only then
    /// removing the first.
    pub keys: Vec<ZoneKey>,
}

/// Every release must be able to read `release`, `from` and `name`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    pub(crate) release: String,
    pub(crate) from: Uuid,
    pub(crate) name: String,
    simulates: bool,
    to: String,
    serial: u64,
}

/// Why a letter is not opened. Each says it of the sender.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it is drover {0}, and this is drover {RELEASE}")]
    Release(String),
    #[error("it has another key for this zone")]
    Key,
    #[error("it simulates, and this does not")]
    Simulates,
    #[error("it does real work, and this simulates")]
    IsReal,
}

pub(crate) struct Seal {
    pub(crate) identity: Identity,
    keys: Vec<hmac::Key>,
    sealed: AtomicU64,
}

impl Seal {
    /// # Panics
    /// Without a key.
    pub(crate) fn new(identity: Identity) -> Self {
        assert!(!identity.keys.is_empty(), "a zone needs a key");
        let keys = identity.keys.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key)).collect();
        Self {
            identity: Identity { name: shown(&identity.name), ..identity },
            keys,
            sealed: AtomicU64::new(0),
        }
    }

    pub(crate) fn seal(&self, to: Address, body: &[&[u8]]) -> Vec<u8> {
        let Identity { id, ref name, simulates, .. } = self.identity;
        let (release, serial) = (RELEASE.to_owned(), self.sealed.fetch_add(1, Ordering::Relaxed));
        let header = Header { release, from: id, name: name.clone(), simulates, to: to.to_string(), serial };
        self.seal_under(&header, body)
    }

    fn seal_under(&self, header: &Header, body: &[&[u8]]) -> Vec<u8> {
        let mut letter = crate::messages::line(header);
        let (cipher, start) = (self.cipher(&self.keys[0], &letter), letter.len());
        letter.reserve(body.iter().map(|part| part.len()).sum::<usize>() + AES_256_GCM.tag_len());
        body.iter().for_each(|part| letter.extend_from_slice(part));
        let tag = cipher.seal_in_place_separate_tag(only_nonce(), Aad::empty(), &mut letter[start..]);
        letter.extend_from_slice(tag.expect("a letter is far shorter than the cipher's limit").as_ref());
        letter
    }

    /// None for what is no letter at all, or is for somebody else.
    pub(crate) fn open(&self, letter: &[u8], group: Address) -> Option<(Header, Result<Bytes, Refusal>)> {
        let (clear, sealed) =
            letter.split_at(letter.iter().take(MAX_HEADER_BYTES).position(|&byte| byte == b'\n')? + 1);
        let header: Header = serde_json::from_slice(clear).ok()?;
        let header = Header { release: shown(&header.release), name: shown(&header.name), ..header };
        let decrypted = |key| {
            let mut body = sealed.to_vec();
            let length =
                self.cipher(key, clear).open_in_place(only_nonce(), Aad::empty(), &mut body).ok()?.len();
            Some(Bytes::from(body).slice(..length))
        };
        let body = match (header.simulates, self.identity.simulates) {
            _ if header.release != RELEASE => Err(Refusal::Release(header.release.clone())),
            _ if ![Address::One(self.identity.id), group].iter().any(|own| own.to_string() == header.to) => {
                return None;
            }
            (true, false) => Err(Refusal::Simulates),
            (false, true) => Err(Refusal::IsReal),
            _ => self.keys.iter().find_map(decrypted).ok_or(Refusal::Key),
        };
        Some((header, body))
    }

    /// No two letters have the same header, so each has a key of its own, which also vouches for its header and zone.
    fn cipher(&self, key: &hmac::Key, header: &[u8]) -> LessSafeKey {
        let derived = hmac::sign(key, &[self.identity.zone.as_bytes(), b"\n", header].concat());
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, derived.as_ref()).expect("both have 32 bytes"))
    }
}

/// A key seals one letter, so the nonce need not vary.
fn only_nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

/// Anybody who can publish in the zone can write a header, and its words reach logs.
fn shown(words: &str) -> String {
    text::legible(words).chars().filter(|letter| !letter.is_control()).take(MAX_NAME_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn party(zone: &str, keys: &[u8]) -> Seal {
        let keys = keys.iter().map(|&byte| [byte; 32]).collect();
        Seal::new(Identity {
            zone: zone.into(),
            id: Uuid::new_v4(),
            name: "one".to_owned(),
            simulates: false,
            keys,
        })
    }

    fn read(reader: &Seal, letter: &[u8]) -> Option<Result<Bytes, Refusal>> {
        reader.open(letter, Address::Workers).map(|(_, body)| body)
    }

    #[test]
    fn a_letter_opens_only_with_its_key_in_its_zone_and_for_its_addressee() {
        let letter = party("eu", &[1]).seal(Address::Workers, &[b"plain", b" words"]);
        assert!(!letter.windows(5).any(|part| part == b"plain"));
        assert_eq!(read(&party("eu", &[2, 1]), &letter), Some(Ok("plain words".into())));
        assert_eq!(read(&party("eu", &[2]), &letter), Some(Err(Refusal::Key)));
        assert_eq!(read(&party("us", &[1]), &letter), Some(Err(Refusal::Key)));
        let private = party("eu", &[1]).seal(Address::One(Uuid::new_v4()), &[b"words"]);
        assert_eq!(read(&party("eu", &[1]), &private), None);
    }

    #[test]
    fn no_byte_of_a_letter_can_be_changed() {
        let (reader, letter) = (party("eu", &[1]), party("eu", &[1]).seal(Address::Workers, &[b"words"]));
        for at in 0..letter.len() {
            let mut changed = letter.clone();
            changed[at] ^= 1;
            assert!(!matches!(read(&reader, &changed), Some(Ok(_))), "byte {at}");
        }
    }

    #[test]
    fn another_release_or_mode_is_refused_by_name() {
        let (sender, reader) = (party("eu", &[1]), party("eu", &[1]));
        let newer = sender.seal_under(&Header { release: "9.0.0\n".to_owned(), ..Header::default() }, &[]);
        let refusal = read(&reader, &newer).unwrap().unwrap_err().to_string();
        assert_eq!(refusal, format!("it is drover 9.0.0, and this is drover {RELEASE}"));
        let simulating = Seal::new(Identity { simulates: true, ..sender.identity.clone() });
        assert_eq!(read(&reader, &simulating.seal(Address::Workers, &[])), Some(Err(Refusal::Simulates)));
        assert_eq!(read(&simulating, &sender.seal(Address::Workers, &[])), Some(Err(Refusal::IsReal)));
    }
}
