import java.net.InetAddress;
import java.net.ServerSocket;
import javax.net.ssl.*;

/** Usage: Server PORT. Completes one handshake on that port of loopback, with the keystore that the javax.net.ssl properties name. */
public class Server {
  public static void main(String[] args) throws Exception {
    try (ServerSocket server = SSLServerSocketFactory.getDefault().createServerSocket(Integer.parseInt(args[0]), 1, InetAddress.getByName("127.0.0.1"));
        SSLSocket socket = (SSLSocket) server.accept()) {
      socket.startHandshake();
    }
  }
}
