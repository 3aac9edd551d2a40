import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Locks monitor|reentrant|pool: threads take turns at a lock, or a pool gets a job now and then. */
public class Locks {
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock(true);

    static void pause(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void takeTurn(String mode) {
        if (mode.equals("monitor")) {
            synchronized (monitor) {
                pause(2);
            }
        } else {
            lock.lock();
            pause(2);
            lock.unlock();
        }
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        if (arguments[0].equals("pool")) {
            for (int job = 0; job < 100; job++) {
                pool.submit(() -> pause(1)).get();
                pause(10);
            }
            pool.shutdown();
            return;
        }
        for (int thread = 0; thread < 4; thread++) {
            new Thread(() -> {
                for (int turn = 0; turn < 150; turn++)
                    takeTurn(arguments[0]);
            }).start();
        }
    }
}
