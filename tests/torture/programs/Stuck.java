import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Stuck MODE: two threads deadlock, on monitors, on a monitor and a lock, or on classes; or idle. */
public class Stuck {
    static final Object accounts = new Object();
    static final Object ledger = new Object();
    static final ReentrantLock journal = new ReentrantLock();
    static final CyclicBarrier both = new CyclicBarrier(2);

    static class Base { static int size = meet() + Derived.size; }
    static class Derived { static int size = meet() + Base.size; }

    static int meet() {
        try {
            return both.await();
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    static void transfer(Object from, Object to) {
        synchronized (from) {
            meet();
            synchronized (to) { journal.lock(); }
        }
    }

    static void start(Runnable debit, Runnable credit) {
        new Thread(debit, "debit").start();
        new Thread(credit, "credit").start();
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        switch (arguments[0]) {
        case "monitor":
            start(() -> transfer(accounts, ledger), () -> transfer(ledger, accounts));
            break;
        case "lock":
            start(() -> transfer(accounts, accounts), () -> { journal.lock(); transfer(ledger, accounts); });
            break;
        case "class":
            start(() -> System.out.println(Base.size), () -> System.out.println(Derived.size));
            break;
        default:
            Executors.newFixedThreadPool(2).submit(() -> {});
            synchronized (accounts) { accounts.wait(); }
        }
    }
}
