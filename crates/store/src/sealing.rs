//! Encrypts what may hold secrets.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::Digest;

use crate::error::{Result, StoreError};

/// No compressed body begins like this, since that would be its size.
const MARK: [u8; 4] = [0xff; 4];
const TEXT_MARK: &str = "sealed:";

pub(crate) struct Key {
    cipher: LessSafeKey,
    digester: hmac::Key,
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|_| StoreError::Key("this machine gives no random numbers".to_owned()))
}

impl Key {
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, bytes).ok()?);
        // The two algorithms must not share a key.
        let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, bytes), b"digests");
        Some(Self { cipher, digester: hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref()) })
    }

    /// It tells nothing of `bytes` to one who lacks this key.
    pub(crate) fn keyed_digest(&self, bytes: &[u8]) -> Digest {
        let mut digest = Digest([0; 32]);
        digest.0.copy_from_slice(hmac::sign(&self.digester, bytes).as_ref());
        digest
    }

    pub(crate) fn seal(&self, mut body: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>()?;
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut body)
            .map_err(StoreError::damaged)?;
        Ok([&MARK[..], &nonce, &body].concat())
    }

    pub(crate) fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, body) = sealed.strip_prefix(&MARK)?.split_first_chunk()?;
        let mut body = body.to_vec();
        let length = self
            .cipher
            .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut body)
            .ok()?
            .len();
        body.truncate(length);
        Some(body)
    }
}

pub(crate) fn is_sealed(body: &[u8]) -> bool {
    body.starts_with(&MARK)
}

/// Without a key it stays as it is.
pub(crate) fn seal(key: Option<&Key>, body: Vec<u8>) -> Result<Vec<u8>> {
    match key {
        Some(key) => key.seal(body),
        None => Ok(body),
    }
}

pub(crate) fn open(key: Option<&Key>, body: Vec<u8>) -> Result<Vec<u8>> {
    if is_sealed(&body) {
        key.and_then(|key| key.open(&body)).ok_or_else(|| StoreError::damaged("it cannot be decrypted"))
    } else {
        Ok(body)
    }
}

pub(crate) fn seal_text(key: Option<&Key>, text: &str) -> Result<String> {
    key.map_or_else(
        || Ok(text.to_owned()),
        |key| Ok(TEXT_MARK.to_owned() + &BASE64_STANDARD.encode(key.seal(text.into())?)),
    )
}

/// None for text that was stored as it is.
pub(crate) fn sealed_in_text(stored: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(stored.strip_prefix(TEXT_MARK)?).ok().filter(|sealed| is_sealed(sealed))
}
