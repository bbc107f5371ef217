//! Opens the socket, starts TLS and authenticates.

use std::collections::HashMap;

use mysql_common::auth::plugins::{AuthProc, ChallengeResponsePlugin, Context};
use mysql_common::constants::CapabilityFlags as Flags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::spec::connection::TlsMode;

use super::error::explain;
use super::wire::{ERROR, OK, Wire};
use crate::database::APPLICATION_NAME;
use crate::database::address::Address;
use crate::database::record::unreadable;
use crate::database::socket::{self, broken};
use crate::database::tls::{self, Tls};

const MORE_DATA: u8 = 0x01;
const SWITCH_PLUGIN: u8 = 0xfe;
const MAX_PACKET_BYTES: u32 = 1 << 30;
const UTF8MB4_GENERAL_CI: u8 = 45;
/// Any version from which the library asks for utf8mb4.
const MODERN_VERSION: (u16, u16, u16) = (5, 7, 0);
/// Neither local files nor several statements in one query.
const CAPABILITIES: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_LONG_PASSWORD)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_PLUGIN_AUTH)
    .union(Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
    .union(Flags::CLIENT_CONNECT_ATTRS);

struct Login<'a> {
    address: &'a Address,
    nonce: Vec<u8>,
    is_encrypted: bool,
}

/// The connection, and whether it is encrypted.
pub async fn log_in(address: &Address) -> Result<(Wire, bool)> {
    let tls = Tls::new(address)?;
    let mut wire = Wire::new(socket::open(address, &address.host).await.map_err(broken)?, 0);
    let packet = wire.receive().await?;
    if packet.starts_with(&[ERROR]) {
        return Err(explain(&packet));
    }
    let greeting: HandshakePacket = ParseBuf(&packet).parse(()).map_err(|_| unreadable())?;
    let mut capabilities = CAPABILITIES & greeting.capabilities();
    capabilities.set(Flags::CLIENT_CONNECT_WITH_DB, address.database.is_some());
    let is_encrypted = tls.mode != TlsMode::Disable && greeting.capabilities().contains(Flags::CLIENT_SSL);
    if is_encrypted {
        capabilities |= Flags::CLIENT_SSL;
        wire.send(&bytes_of(&SslRequest::new(capabilities, MAX_PACKET_BYTES, UTF8MB4_GENERAL_CI))).await?;
        wire = Wire::new(socket::encrypt(wire.socket, address, tls.config).await?, wire.sequence);
    } else if tls.mode >= TlsMode::Require {
        return Err(tls::is_not_offered());
    }
    let plugin = greeting.auth_plugin().unwrap_or(AuthPlugin::MysqlNativePassword);
    Login { address, nonce: greeting.nonce(), is_encrypted }.authenticate(&mut wire, plugin, capabilities).await?;
    Ok((wire, is_encrypted))
}

impl Login<'_> {
    fn is_private(&self) -> bool {
        self.is_encrypted || self.address.is_socket()
    }

    async fn authenticate(mut self, wire: &mut Wire, plugin: AuthPlugin<'_>, capabilities: Flags) -> Result<()> {
        let mut procedure = procedure_for(&plugin, self.is_private())?;
        let proof = procedure.run(&self, &self.nonce).map_err(cannot_authenticate)?;
        let response = HandshakeResponse::new(
            proof.data(),
            MODERN_VERSION,
            Some(self.address.user.as_bytes()),
            self.address.database.as_deref().map(str::as_bytes),
            Some(plugin),
            capabilities,
            capabilities
                .contains(Flags::CLIENT_CONNECT_ATTRS)
                .then(|| HashMap::from([("program_name".into(), APPLICATION_NAME.into())])),
            MAX_PACKET_BYTES,
        );
        wire.send(&bytes_of(&response)).await?;
        loop {
            let packet = wire.receive().await?;
            let challenge = match &packet[..] {
                [OK, ..] => return Ok(()),
                [ERROR, ..] => return Err(explain(&packet)),
                [SWITCH_PLUGIN, ..] => {
                    let switch: AuthSwitchRequest = ParseBuf(&packet).parse(()).map_err(|_| unreadable())?;
                    procedure = procedure_for(&switch.auth_plugin(), self.is_private())?;
                    self.nonce = switch.plugin_data().to_vec();
                    &self.nonce
                }
                [MORE_DATA, data @ ..] | data => data,
            };
            let response = procedure.run(&self, challenge).map_err(cannot_authenticate)?;
            if let Some(data) = response.data() {
                wire.send(data).await?;
            }
        }
    }
}

impl Context for &Login<'_> {
    fn pass(&self) -> &[u8] {
        self.address.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        self.address.is_socket()
    }

    fn is_tls_transport(&self) -> bool {
        self.is_encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

fn procedure_for(plugin: &AuthPlugin<'_>, is_private: bool) -> Result<AuthProc> {
    match plugin {
        AuthPlugin::MysqlClearPassword if !is_private => {
            Err(cannot_authenticate("the server asks for the password as it is, which is sent only over TLS"))
        }
        AuthPlugin::MysqlClearPassword
        | AuthPlugin::MysqlNativePassword
        | AuthPlugin::CachingSha2Password
        | AuthPlugin::Sha256Password => AuthProc::init(plugin).map_err(cannot_authenticate),
        _ => Err(cannot_authenticate(format!(
            "the user logs in with {}. Give it caching_sha2_password or mysql_native_password",
            plugin.as_bytes().escape_ascii()
        ))),
    }
}

fn bytes_of(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

fn cannot_authenticate(why: impl std::fmt::Display) -> Failure {
    Kind::Source.because(format!("cannot authenticate: {why}"))
}
