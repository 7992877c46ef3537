//! The App's RSA key. Each test process makes its own, so that the repository holds no private key.
//! ring can use such a key but cannot make one. This way of making one is fit only for tests.

use std::sync::LazyLock;

use base64::prelude::*;
use num_bigint::BigUint;
use ring::rand::SystemRandom;
use ring::signature::{
    KeyPair, RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256, RsaKeyPair, UnparsedPublicKey,
};
use serde_json::{Value, json};

const EXPONENT: u32 = 65_537;
const DER_INTEGER: u8 = 0x02;
const DER_SEQUENCE: u8 = 0x30;

/// The private key, as PKCS #1 in DER.
static KEY: LazyLock<Vec<u8>> = LazyLock::new(generate);

/// The App's private key, as the PEM file that GitHub hands out.
pub fn app_key() -> String {
    let encoded = BASE64_STANDARD.encode(&*KEY);
    let lines = encoded.as_bytes().chunks(64).map(|line| str::from_utf8(line).unwrap());
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    format!("{begin}\n{}\n{end}\n", Vec::from_iter(lines).join("\n"))
}

/// A JWT with these claims, signed with the App's key.
pub fn sign_as_app(claims: &Value) -> String {
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let signed = format!("{}.{}", encode(&json!({"alg": "RS256", "typ": "JWT"})), encode(claims));
    let key = RsaKeyPair::from_der(&KEY).unwrap();
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

pub(super) fn has_signed(message: &str, signature: &[u8]) -> bool {
    let key = RsaKeyPair::from_der(&KEY).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key());
    public.verify(message.as_bytes(), signature).is_ok()
}

fn generate() -> Vec<u8> {
    let mut primes = [prime(), prime()];
    primes.sort();
    let ([q, p], e) = (primes, BigUint::from(EXPONENT));
    let d = e.modinv(&((&p - 1u8) * (&q - 1u8))).unwrap();
    let (dp, dq, q_inverse) = (&d % (&p - 1u8), &d % (&q - 1u8), q.modinv(&p).unwrap());
    let fields = [BigUint::ZERO, &p * &q, e, d, p, q, dp, dq, q_inverse];
    der(DER_SEQUENCE, &fields.map(|field| der_integer(&field)).concat())
}

/// A prime of 1,024 bits. For a random number of that size, Fermat's test is as good as certain.
fn prime() -> BigUint {
    loop {
        let mut bytes: [u8; 128] = std::array::from_fn(|_| rand::random());
        // With the two top bits set, the product of two has all 2,048 bits.
        (bytes[0], bytes[127]) = (bytes[0] | 0xc0, bytes[127] | 1);
        let (number, one) = (BigUint::from_bytes_be(&bytes), BigUint::from(1u8));
        let passes = |base: u8| BigUint::from(base).modpow(&(&number - 1u8), &number) == one;
        if (3..1000u32).step_by(2).all(|factor| &number % factor != BigUint::ZERO)
            && &number % EXPONENT != one
            && [2, 3].into_iter().all(passes)
        {
            return number;
        }
    }
}

fn der_integer(number: &BigUint) -> Vec<u8> {
    let bytes = number.to_bytes_be();
    let sign: &[u8] = if bytes[0] >= 0x80 { &[0] } else { &[] };
    der(DER_INTEGER, &[sign, &bytes].concat())
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}
