//! The operations of the [`Manager`], each as a request, a response and a typed method.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use skep_core::{
    DatabaseDef, DirEntry, DirName, Error, Millis, PartitionPath, Result, Seq, TableDef, TableId,
    TableName, TableSnapshot, TxnId, WriteId, bail, error,
};
use skep_txn::{
    AsOf, Begun, BegunAlone, Claim, Cleaned, CommitOutcome, CommitRecord, CommitRequest,
    Compaction, CompactionId, CompactionKind, DroppedTable, Export, FilePlace, Garbage, Holder,
    Inventory, Job, Lock, LockKind, LogClaim, LogNotes, LoggedTable, Manager, Merge, Note,
    PartitionStatus, PinId, Placement, Scope, SessionId, Setback, Site, Span, Tenancy, Touched,
    TxnInfo,
};

use crate::Metastore;

/// Notes an argument that is a transaction or a pin, by its name.
macro_rules! note_handle {
    ($found:ident, txn, $value:ident) => {
        $found.0 = Some(*$value)
    };
    ($found:ident, request, $value:ident) => {
        $found.0 = Some($value.txn)
    };
    ($found:ident, pin, $value:ident) => {
        $found.1 = (*$value).into()
    };
    ($found:ident, $other:ident, $value:ident) => {
        _ = $value
    };
}

macro_rules! operations {
    ($($variant:ident => $method:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {
        /// A call of the [`Manager`] method of the same name.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[allow(missing_docs, reason = "documented on the manager")]
        pub enum Request {
            $($variant { $($argument: $type),* },)+
        }

        /// What the [`Request`] of the same name returned.
        #[derive(Debug, Serialize, Deserialize)]
        #[allow(missing_docs, reason = "documented on the manager")]
        #[allow(clippy::large_enum_variant, reason = "a response is taken apart at once")]
        pub enum Response {
            $($variant($output),)+
        }

        pub(crate) const OPERATIONS: &str = stringify!($($variant($($type),*) $output)+);

        impl Request {
            /// The name of its method.
            pub fn operation(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => stringify!($method),)+
                }
            }

            /// The transaction and the pin through which it acts.
            pub(crate) fn handles(&self) -> (Option<TxnId>, Option<PinId>) {
                let mut found = (None, None);
                match self {
                    $(Self::$variant { $($argument),* } => { $(note_handle!(found, $argument, $argument);)* })+
                }
                found
            }

            /// The answer that it got before, if the manager has a receipt for its call.
            pub(crate) fn recall(&self, manager: &Manager) -> Result<Option<Response>> {
                match self {
                    $(Self::$variant { .. } => Ok(manager.receipt()?.map(Response::$variant)),)+
                }
            }

            pub(crate) fn serve(self, manager: &Manager) -> Result<Response> {
                match self {
                    $(Self::$variant { $($argument),* } => manager.$method($($argument),*).map(Response::$variant),)+
                }
            }
        }

        impl Metastore {$(
            #[doc = concat!("See [`Manager::", stringify!($method), "`].")]
            pub fn $method(&self, $($argument: $type),*) -> Result<$output> {
                match self.call(Request::$variant { $($argument),* })? {
                    Response::$variant(output) => Ok(output),
                    _ => bail!(Io, "the metastore answered another request than {}", stringify!($method)),
                }
            }
        )+}
    };
}

impl Request {
    /// The error to give if the request may or may not have been carried out.
    pub(crate) fn in_doubt(&self, cause: Error) -> Error {
        match self {
            Self::Commit { request } => {
                error!(
                    CommitUnknown,
                    "transaction {} may or may not have committed: {cause}", request.txn
                )
            }
            _ => cause,
        }
    }

    /// Makes it a request of this session. A remote client's changes with each lease.
    pub(crate) fn move_to(&mut self, new: SessionId) {
        use Request::*;
        if let Heartbeat { session }
        | CloseSession { session }
        | Pin { session, .. }
        | Enlist { session, .. }
        | Begin { session, .. }
        | BeginAlone { session, .. } = self
        {
            *session = new;
        }
    }

    /// Whether it lets go of something, and does no harm if it is made twice.
    pub(crate) fn is_release(&self) -> bool {
        matches!(
            self,
            Self::Unpin { .. } | Self::Abort { .. } | Self::HandBack { .. } | Self::Cleaned { .. }
        )
    }

    /// Whether it comes before new files in a table, or writes the store's own anew.
    pub(crate) fn needs_room(&self) -> bool {
        matches!(
            self,
            Self::AllocateWriteId { .. }
                | Self::Plan { .. }
                | Self::Purge { .. }
                | Self::CheckRoom {}
        )
    }

    /// Whether a reader needs it, and nothing is lost if its effects are.
    pub(crate) fn only_reads(&self) -> bool {
        use Request::*;
        match self {
            Commit { request } => request.catalog.is_empty() && request.tables.is_empty(),
            Heartbeat { .. }
            | Placement {}
            | Databases {}
            | Database { .. }
            | Tables { .. }
            | FindTable { .. }
            | Table { .. } => true,
            Tenancies {}
            | Notes {}
            | DroppedTables {}
            | Inventory { .. }
            | TouchTable { .. }
            | LoggedTables {}
            | Export { .. }
            | Garbage { .. }
            | Holders { .. } => true,
            Pin { .. }
            | Narrow { .. }
            | CheckPin { .. }
            | Detach { .. }
            | Keep { .. }
            | Unpin { .. }
            | Snapshot { .. }
            | Version { .. }
            | History { .. } => true,
            KeptVersions { .. } | Commits { .. } | Past { .. } | Changes { .. } => true,
            AppVersion { .. }
            | Begin { .. }
            | Refresh { .. }
            | Abort { .. }
            | Transactions {}
            | Compactions {} => true,
            _ => false,
        }
    }
}

impl Response {
    /// The requests that let go of what it hands out.
    pub(crate) fn releases(&self, session: SessionId) -> Vec<Request> {
        match self {
            Self::Pin(pin)
            | Self::Enlist(pin)
            | Self::ClaimLog(Some(LogClaim { pin, .. }))
            | Self::Commit(CommitOutcome::CheckKeys(pin)) => {
                vec![Request::Unpin { pin: *pin }]
            }
            Self::Begin(Begun { txn, pin })
            | Self::BeginAlone(BegunAlone { begun: Begun { txn, pin }, .. }) => {
                vec![Request::Abort { txn: *txn, touched: None }, Request::Unpin { pin: *pin }]
            }
            Self::Claim(Some(Job { begun: Begun { txn, pin }, .. })) => {
                vec![
                    Request::HandBack { txn: *txn, setback: Setback::Postponed },
                    Request::Unpin { pin: *pin },
                ]
            }
            Self::NextGarbage(Some(garbage)) => vec![Request::Cleaned {
                session,
                garbage: garbage.clone(),
                outcome: Cleaned::Failed,
            }],
            _ => Vec::new(),
        }
    }
}

operations! {
    Heartbeat => heartbeat(session: SessionId) -> ();
    TimeOutSessions => time_out_sessions() -> ();
    CloseSession => close_session(session: SessionId) -> ();
    TimeOutClients => time_out_clients() -> ();
    ExtendLeases => extend_leases() -> ();
    LeasesHeld => leases_held() -> usize;

    Placement => placement() -> Placement;
    SetDataRoot => set_data_root(root: String) -> ();
    Databases => databases() -> Vec<DatabaseDef>;
    Database => database(name: String) -> DatabaseDef;
    Tables => tables(pin: Option<PinId>, database: String) -> Vec<Arc<TableDef>>;
    FindTable => find_table(pin: Option<PinId>, name: TableName) -> Arc<TableDef>;
    Table => table(pin: Option<PinId>, table: TableId) -> Arc<TableDef>;
    ReserveTable => reserve_table(txn: TxnId, site: Site, last_write_id: WriteId) -> TableId;
    Tenancies => tenancies() -> Vec<Tenancy>;
    Notes => notes() -> Vec<(String, Note)>;
    SetNote => set_note(location: String, note: Option<Note>) -> ();
    DroppedTables => dropped_tables() -> Vec<DroppedTable>;
    ReserveDropped => reserve_dropped(txn: TxnId, table: TableId, location: String) -> ();
    Inventory => inventory(table: TableId) -> Inventory;
    TouchTable => touch_table(table: TableId) -> ();

    Pin => pin(session: SessionId, scope: Scope) -> PinId;
    Narrow => narrow(pin: PinId, tables: BTreeSet<TableId>) -> ();
    CheckPin => check_pin(pin: PinId) -> ();
    Unpin => unpin(pin: PinId) -> ();
    Snapshot => snapshot(pin: PinId, table: TableId, partitions: Option<BTreeSet<PartitionPath>>) -> TableSnapshot;
    Version => version(pin: Option<PinId>, table: TableId) -> u64;
    History => history(table: TableId) -> Vec<CommitRecord>;
    KeptVersions => kept_versions(pin: PinId, table: TableId) -> RangeInclusive<u64>;
    Commits => commits(table: TableId, versions: Range<u64>) -> Vec<CommitRecord>;
    Past => past(pin: PinId, table: TableId, as_of: AsOf) -> TableSnapshot;
    Changes => changes(pin: PinId, table: TableId, from: AsOf, to: Option<AsOf>) -> Span;
    AppVersion => app_version(table: TableId, app_id: String) -> Option<i64>;

    Detach => detach(pin: PinId, length: Millis) -> ();
    Keep => keep(pin: PinId) -> ();
    Enlist => enlist(session: SessionId, txn: TxnId) -> PinId;

    Begin => begin(session: SessionId, scope: Scope) -> Begun;
    BeginAlone => begin_alone(session: SessionId, scope: Scope, table: TableId, kind: LockKind) -> BegunAlone;
    Refresh => refresh(txn: TxnId) -> ();
    Lock => lock(txn: TxnId, lock: Lock, wait: Duration) -> ();
    AllocateWriteId => allocate_write_id(txn: TxnId, table: TableId) -> WriteId;
    Commit => commit(request: CommitRequest) -> CommitOutcome;
    Abort => abort(txn: TxnId, touched: Option<Touched>) -> bool;
    AbortByHand => abort_by_hand(txns: Vec<TxnId>) -> ();
    Transactions => transactions() -> Vec<TxnInfo>;

    MarkAllChanged => mark_all_changed() -> ();
    TakeChanged => take_changed() -> Option<PartitionStatus>;
    Enqueue => enqueue(table: TableId, partition: PartitionPath, kind: CompactionKind, by_hand: bool) -> Option<CompactionId>;
    Claim => claim(session: SessionId, claim: Claim) -> Option<Job>;
    Plan => plan(txn: TxnId, merges: Vec<Merge>) -> ();
    NoteProgress => note_progress(txn: TxnId) -> ();
    CheckProgress => check_progress(id: CompactionId, patience: Duration) -> ();
    Publish => publish(txn: TxnId, outputs: Vec<Arc<DirEntry>>) -> bool;
    HandBack => hand_back(txn: TxnId, setback: Setback) -> ();
    Compaction => compaction(id: CompactionId, wait: Duration) -> Option<Compaction>;
    Compactions => compactions() -> Vec<Compaction>;

    NextGarbage => next_garbage(session: SessionId, tables: RangeInclusive<TableId>, retention: Option<Millis>) -> Option<Garbage>;
    Garbage => garbage(table: TableId, retention: Option<Millis>) -> Garbage;
    Cleaned => cleaned(session: SessionId, garbage: Garbage, outcome: Cleaned) -> ();
    HastenRedo => hasten_redo(only: Option<TableId>, cut: Option<Seq>) -> (Seq, Vec<TableId>);
    CheckRoom => check_room() -> ();
    Holders => holders(table: TableId) -> BTreeMap<Holder, usize>;
    Purge => purge(table: TableId) -> bool;

    LoggedTables => logged_tables() -> Vec<LoggedTable>;
    ClaimLog => claim_log(session: SessionId, table: TableId) -> Option<LogClaim>;
    Announce => announce(pin: PinId, table: TableId, dirs: Vec<(PartitionPath, DirName)>) -> ();
    Published => published(pin: PinId, table: TableId, notes: LogNotes, is_whole: bool) -> ();
    EnqueueForLog => enqueue_for_log(table: TableId, partition: PartitionPath, rewrites_base: bool) -> Option<CompactionId>;
    Export => export(only: Option<TableId>) -> Export;
    GiveUpFiles => give_up_files(table: TableId, lost: BTreeSet<FilePlace>) -> ();
}
