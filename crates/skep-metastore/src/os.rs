//! What the standard library lacks: forks, and local sockets that say who is at the other end and
//! carry descriptors.

#![allow(unsafe_code, reason = "these calls have no safe wrapper")]

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

/// One bit for each descriptor that a child must not keep. A fork handler can take no lock.
static PRIVATE: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static FORKS: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between this process and the first of its line that opened a warehouse.
pub(crate) fn forks() -> u32 {
    static HANDLER: Once = Once::new();
    // SAFETY: the handler uses only atomics and calls that are safe after a fork.
    HANDLER.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
    });
    FORKS.load(SeqCst)
}

/// The numbers stay in use, so that whatever still has them cannot close another file by mistake.
extern "C" fn in_child() {
    FORKS.fetch_add(1, SeqCst);
    // SAFETY: the path is a C string, and each descriptor that is replaced belongs to a `Private`.
    unsafe {
        let null = libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
        for (word, bits) in (0..).zip(&PRIVATE).filter(|(_, bits)| bits.load(SeqCst) != 0) {
            let bits = bits.swap(0, SeqCst);
            for fd in (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| word * 64 + bit) {
                if libc::dup3(null, fd, libc::O_CLOEXEC) < 0 {
                    libc::close(fd);
                }
            }
        }
        libc::close(null);
    }
}

/// At exit RocksDB joins its threads, which crashes a forked child, since they stayed in the parent.
/// So once this is called, a child's exit skips the handlers that were registered before.
#[cfg(target_env = "gnu")]
pub(crate) fn spare_children_exit_handlers() {
    use libc::{c_int, c_void};
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn exiting(status: c_int, forks: *mut c_void) {
        if FORKS.load(SeqCst) as usize != forks.addr() {
            // SAFETY: this is what `exit` would end with.
            unsafe {
                libc::fflush(std::ptr::null_mut());
                libc::_exit(status);
            }
        }
    }
    static HANDLER: Once = Once::new();
    // SAFETY: the argument is only a number.
    HANDLER.call_once(|| unsafe {
        on_exit(exiting, std::ptr::without_provenance_mut(forks() as usize));
    });
}

/// A lock or a socket that a forked child does not inherit. Otherwise the child would make its parent
/// look alive after the parent's death.
pub(crate) struct Private<T: AsRawFd>(T);

fn bit_of(fd: RawFd) -> Option<(&'static AtomicU64, u64)> {
    Some((PRIVATE.get(usize::try_from(fd).ok()? / 64)?, 1 << (fd % 64)))
}

impl<T: AsRawFd> Private<T> {
    pub(crate) fn new(inner: T) -> Self {
        forks();
        bit_of(inner.as_raw_fd()).map(|(word, bit)| word.fetch_or(bit, SeqCst));
        Self(inner)
    }
}

impl<T: AsRawFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsRawFd> Drop for Private<T> {
    fn drop(&mut self) {
        bit_of(self.0.as_raw_fd()).map(|(word, bit)| word.fetch_and(!bit, SeqCst));
    }
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The name is abstract. A socket file would have a limit on its path, and would trip up copying.
pub(crate) fn listen(name: &str) -> io::Result<Private<UnixListener>> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?).map(Private::new)
}

/// Makes `accept` fail, in a thread that is waiting in it too, and refuses new connections.
pub(crate) fn stop_listening(listener: &UnixListener) {
    // SAFETY: the descriptor is open for as long as the listener is borrowed.
    unsafe { libc::shutdown(listener.as_raw_fd(), libc::SHUT_RDWR) };
}

/// Every call on the stream has the timeout. So has connecting, which blocks if the queue is full.
pub(crate) fn connect(name: &str, timeout: Duration) -> io::Result<Private<UnixStream>> {
    // SAFETY: the descriptor is new, so the stream is its only owner.
    let stream = Private::new(unsafe {
        UnixStream::from_raw_fd(checked(libc::socket(
            libc::AF_UNIX,
            libc::SOCK_STREAM | libc::SOCK_CLOEXEC,
            0,
        ))?)
    });
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    let copied = address.sun_path[1..]
        .iter_mut()
        .zip(name.bytes())
        .map(|(slot, byte)| *slot = byte as _)
        .count();
    let length = std::mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + copied;
    // SAFETY: `length` is within `address`.
    checked(unsafe {
        libc::connect(stream.as_raw_fd(), (&raw const address).cast(), length as _)
    })?;
    Ok(stream)
}

/// The user at the other end, as the kernel vouches.
pub(crate) fn peer_user(stream: &UnixStream) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as libc::socklen_t;
    let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: `length` is the size of `peer`.
    checked(unsafe {
        libc::getsockopt(stream.as_raw_fd(), level, option, (&raw mut peer).cast(), &raw mut length)
    })?;
    Ok(peer.uid)
}

/// A control message with room for no more descriptors than these. The padding could hold a second.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fds: [RawFd; 2],
}

/// Calls `transfer` with a message of these bytes and rights.
fn with_message(
    (bytes, length): (*mut u8, usize),
    rights: &mut Rights,
    transfer: impl FnOnce(&mut libc::msghdr) -> isize,
) -> io::Result<usize> {
    let mut part = libc::iovec { iov_base: bytes.cast(), iov_len: length };
    // SAFETY: all zeros is an empty message.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
    message.msg_control = std::ptr::from_mut(rights).cast();
    message.msg_controllen = size_of::<Rights>() as _;
    usize::try_from(transfer(&mut message)).map_err(|_| io::Error::last_os_error())
}

impl Rights {
    fn none() -> Self {
        // SAFETY: all zeros is a header of nothing.
        Self { header: unsafe { std::mem::zeroed() }, fds: [-1; 2] }
    }
}

/// Sends a copy of the descriptor with the first of the bytes, and says how many it sent.
pub(crate) fn send_with_file(stream: &UnixStream, bytes: &[u8], file: &File) -> io::Result<usize> {
    let mut rights = Rights::none();
    (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<RawFd>()) as _;
    rights.fds[0] = file.as_raw_fd();
    // SAFETY: the message points at what is borrowed here, and its bytes are only read.
    with_message((bytes.as_ptr().cast_mut(), bytes.len()), &mut rights, |message| unsafe {
        libc::sendmsg(stream.as_raw_fd(), message, libc::MSG_NOSIGNAL)
    })
}

/// Reads a stream, and keeps the last descriptor that came with the bytes.
pub(crate) struct FileCatcher<'a>(pub(crate) &'a UnixStream, pub(crate) Option<File>);

impl Read for FileCatcher<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut rights = Rights::none();
        // SAFETY: the message points at what is borrowed here, with its true lengths.
        let read =
            with_message((buffer.as_mut_ptr(), buffer.len()), &mut rights, |message| unsafe {
                libc::recvmsg(self.0.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC)
            })?;
        let has_rights = rights.header.cmsg_type == libc::SCM_RIGHTS;
        for fd in rights.fds.into_iter().filter(|fd| has_rights && *fd >= 0) {
            // SAFETY: the kernel has just made the descriptor, for us alone.
            self.1 = Some(unsafe { File::from_raw_fd(fd) });
        }
        Ok(read)
    }
}

pub(crate) fn own_user() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// Waits until the stream has something to read, or has ended.
pub(crate) fn await_readable(stream: &UnixStream, timeout: Duration) -> io::Result<()> {
    let mut wanted = libc::pollfd { fd: stream.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: it is given the one entry that there is.
    match checked(unsafe {
        libc::poll(&raw mut wanted, 1, timeout.as_millis().try_into().unwrap_or(i32::MAX))
    })? {
        0 => Err(io::ErrorKind::TimedOut.into()),
        _ => Ok(()),
    }
}
