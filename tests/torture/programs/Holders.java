// Holders monitor|reentrant: one thread holds a lock for 30 ms and another for 10 ms, in turn.
import java.util.concurrent.locks.ReentrantLock;

public class Holders {
    static final ReentrantLock books = new ReentrantLock();
    static volatile boolean closing;
    static boolean monitor;

    static void nap(long milliseconds) {
        try {
            if (milliseconds > 0)
                Thread.sleep(milliseconds);
        } catch (InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }

    static void hold(long milliseconds) {
        if (monitor) {
            synchronized (books) {
                nap(milliseconds);
            }
            return;
        }
        books.lock();
        nap(milliseconds);
        books.unlock();
    }

    public static void main(String[] arguments) throws InterruptedException {
        monitor = arguments[0].equals("monitor");
        for (int i = 0; i < 4; i++)
            new Thread(() -> { for (; !closing; nap(1)) hold(0); }, "client").start();
        for (int turn = 0; turn < 60; turn++, nap(5)) {
            final boolean slow = turn % 2 == 0;
            Thread thread = new Thread(() -> hold(slow ? 30 : 10), slow ? "slow" : "quick");
            thread.start();
            thread.join();
        }
        closing = true;
    }
}
