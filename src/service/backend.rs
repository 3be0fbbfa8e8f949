//! What answers a [`Service`](super::Service): a folder, or a server.

use super::open_log::OpenLog;
#[cfg(feature = "net")]
use crate::client::remote::Client;
use crate::{
    api::call::{Access, Answers, Call, Emit},
    error::Result,
};

pub(crate) enum Backend {
    Folder(OpenLog),
    #[cfg(feature = "net")]
    Server(Client),
}

impl Answers for Backend {
    fn answer<C: Call>(&self, call: &C, emit: Emit<'_, C::Item>) -> Result<()> {
        match self {
            Self::Folder(log) => log.answer(
                call,
                Access { sees_payloads: true, token: None, sender: None, has_left: None },
                emit,
            ),
            #[cfg(feature = "net")]
            Self::Server(client) => client.answer(call, emit),
        }
    }
}
