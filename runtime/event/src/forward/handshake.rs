//! `HELO`, `PING` and `PONG`, by which both sides prove that they know the shared key.

use crate::msgpack::{lookup, take_bytes};
use crate::text;
use sha2::{Digest, Sha512};
use weir_record::write::{ARRAY, Binary, MAP};
use weir_record::{Encode, Token, token};

/// The most bytes in any of the three messages.
pub const LONGEST: usize = 4096;

#[derive(Clone)]
pub struct User {
    pub name: String,
    pub password: String,
}

/// What one side knows.
#[derive(Clone)]
pub struct Secrets {
    pub shared_key: String,
    /// What it calls itself.
    pub hostname: String,
    /// Those whom a server admits, or the one that a client is. There may be none.
    pub users: Vec<User>,
}

fn digest(parts: &[&[u8]]) -> String {
    let mut hasher = Sha512::new();
    parts.iter().for_each(|part| hasher.update(part));
    hex::encode(hasher.finalize())
}

/// Compares digests of the two, so that the time taken tells nothing about the expected one.
pub fn is_same_secret(given: &[u8], expected: &[u8]) -> bool {
    Sha512::digest(given) == Sha512::digest(expected)
}

/// What follows the name in a message of this kind.
fn open<'a>(mut message: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let is_array = matches!(token(&mut message)?, Token::Array(_));
    (is_array && take_bytes(&mut message)? == name.as_bytes()).then_some(message)
}

fn strings<const N: usize>(mut rest: &[u8]) -> Option<[&[u8]; N]> {
    let all: Vec<_> = (0..N).map_while(|_| take_bytes(&mut rest)).collect();
    all.try_into().ok()
}

/// Whether a server's first message asks for the handshake.
pub fn is_helo(message: &[u8]) -> bool {
    open(message, "HELO").is_some()
}

impl Secrets {
    fn proof(&self, salt: &[u8], hostname: &[u8], nonce: &[u8]) -> String {
        digest(&[salt, hostname, nonce, self.shared_key.as_bytes()])
    }

    /// The server's first message. The nonce must be random, and also salts the passwords.
    pub fn helo(&self, nonce: &str) -> Vec<u8> {
        let mut out = Vec::new();
        ARRAY.header(&mut out, 2);
        "HELO".encode(&mut out);
        MAP.header(&mut out, 3);
        ["nonce", nonce, "auth"].iter().for_each(|text| text.encode(&mut out));
        // Some clients send a password only if its salt is binary, as Fluentd's is.
        if self.users.is_empty() {
            "".encode(&mut out)
        } else {
            Binary(nonce.as_bytes()).encode(&mut out)
        }
        "keepalive".encode(&mut out);
        true.encode(&mut out);
        out
    }

    /// The server's answer to a `PING`, and why the client is refused if it is.
    pub fn pong(&self, nonce: &str, ping: &[u8]) -> (Vec<u8>, Result<(), &'static str>) {
        let checked = self.check_ping(nonce.as_bytes(), ping);
        let mut out = Vec::new();
        ARRAY.header(&mut out, 5);
        "PONG".encode(&mut out);
        checked.is_ok().encode(&mut out);
        let texts = match &checked {
            Ok(proof) => ["", &self.hostname, proof],
            Err(reason) => [reason, "", ""],
        };
        texts.iter().for_each(|text| text.encode(&mut out));
        (out, checked.map(drop))
    }

    fn check_ping(&self, nonce: &[u8], ping: &[u8]) -> Result<String, &'static str> {
        let [hostname, salt, proof, name, password] =
            open(ping, "PING").and_then(strings).ok_or("a shared key is needed")?;
        if !is_same_secret(proof, self.proof(salt, hostname, nonce).as_bytes()) {
            return Err("the shared key is wrong");
        }
        let fits = |user: &User| {
            let expected = digest(&[nonce, name, user.password.as_bytes()]);
            is_same_secret(password, expected.as_bytes()) & (user.name.as_bytes() == name)
        };
        if !self.users.is_empty() && !self.users.iter().any(fits) {
            return Err("the user or the password is wrong");
        }
        Ok(self.proof(salt, self.hostname.as_bytes(), nonce))
    }

    /// The client's answer to a `HELO`. The salt must be random.
    pub fn ping(&self, helo: &Helo, salt: &str) -> Result<Vec<u8>, &'static str> {
        let (name, password) = match (helo.password_salt, self.users.first()) {
            ([], _) => ("", String::new()),
            (_, None) => return Err("the server asks for a `user`"),
            (salt, Some(User { name, password })) => {
                (&**name, digest(&[salt, name.as_bytes(), password.as_bytes()]))
            }
        };
        let proof = self.proof(salt.as_bytes(), self.hostname.as_bytes(), helo.nonce);
        let mut out = Vec::new();
        ["PING", &self.hostname, salt, &proof, name, &password][..].encode(&mut out);
        Ok(out)
    }

    /// Checks that the server has admitted the client, and knows the key itself.
    pub fn check_pong(&self, helo: &Helo, salt: &str, pong: &[u8]) -> Result<(), String> {
        let fields = open(pong, "PONG")
            .and_then(|mut rest| Some((token(&mut rest)? == Token::Bool(true), strings(rest)?)));
        let (is_admitted, [reason, hostname, proof]) = fields.ok_or("the answer is not a PONG")?;
        if !is_admitted {
            let reason = text::lossy(reason);
            return Err(format!("refused: {}", text::printable(&text::shortened(&reason, 200))));
        }
        // Under the client's own name, its own proof sent back would pass.
        if hostname == self.hostname.as_bytes() {
            return Err("the server has this output's `self-hostname`; they must differ".into());
        }
        match is_same_secret(proof, self.proof(salt.as_bytes(), hostname, helo.nonce).as_bytes()) {
            true => Ok(()),
            false => Err("the server does not know the shared key".into()),
        }
    }
}

/// A server's first message.
pub struct Helo<'a> {
    nonce: &'a [u8],
    /// Empty unless it asks for a user.
    password_salt: &'a [u8],
    /// Whether it takes more than one message on a connection.
    pub keepalive: bool,
}

impl Helo<'_> {
    pub fn parse(message: &[u8]) -> Option<Helo<'_>> {
        let options = open(message, "HELO")?;
        let bytes = |key| take_bytes(&mut lookup(options, key)?);
        Some(Helo {
            nonce: bytes("nonce")?,
            password_salt: bytes("auth").unwrap_or_default(),
            keepalive: lookup(options, "keepalive") != Some(&[0xc2]),
        })
    }
}
