//! `node:crypto`: hashes, and randomness from the run's seed.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Digest;

use super::{create_buffer, decode, encode};
use crate::engine::{JsResult, Script, Value, get_world, script};

type Hasher = fn(key: Option<&[u8]>, data: &[u8]) -> Vec<u8>;

macro_rules! hasher {
    ($hash:ty) => {
        |key, data| match key.map(Hmac::<$hash>::new_from_slice) {
            Some(mac) => mac.expect("a key can have any length").chain_update(data).finalize().into_bytes().to_vec(),
            None => <$hash>::digest(data).to_vec(),
        }
    };
}

const HASH_ALGORITHMS: [(&str, Hasher); 6] = [
    ("md5", hasher!(md5::Md5)),
    ("sha1", hasher!(sha1::Sha1)),
    ("sha224", hasher!(sha2::Sha224)),
    ("sha256", hasher!(sha2::Sha256)),
    ("sha384", hasher!(sha2::Sha384)),
    ("sha512", hasher!(sha2::Sha512)),
];

pub(super) fn build_exports() -> JsResult<Value> {
    static CRYPTO_SCRIPT: Script = script!("crypto.js");
    let native = Value::object()
        .with("hashes", Value::array(HASH_ALGORITHMS.map(|(name, _)| name)))
        .with_method("digest", |call| {
            let mut data = Vec::new();
            for part in call.arg(2).items()? {
                data.extend(part.as_bytes().map_or_else(|| encode(&part.to_text()?, "utf8"), Ok)?);
            }
            let digest = HASH_ALGORITHMS[call.index(0)].1(call.arg(1).as_bytes().as_deref(), &data);
            match call.arg(3).as_string().filter(|encoding| encoding != "buffer") {
                Some(encoding) => Ok(decode(&digest, &encoding)?.into()),
                None => create_buffer(&digest),
            }
        })
        .with_method("randomBytes", |call| {
            let mut bytes = vec![0; call.index(0)];
            get_world().random.fill(&mut bytes);
            Ok(Value::bytes(&bytes))
        })
        .with_method("randomUUID", |_| Ok(get_world().random.generate_uuid()))
        .with_method("createUnsupportedStub", |call| crate::engine::create_unsupported_stub(&call.text(0)?));
    CRYPTO_SCRIPT.run(native)
}
